//! Every test that needs Postgres, a process or a file.
#![allow(clippy::unwrap_used, clippy::panic)]

mod accounts;
mod approval_loop;
mod custody;
mod descriptions;
mod faults;
mod layers;
mod manual;
mod news_service;
mod notifications;
mod oauth;
mod offline;
mod operating;
mod outside;
mod pages;
mod policy;
mod projects;
mod proofs;
mod protocol;
mod step_up;
mod support;
mod transports;
