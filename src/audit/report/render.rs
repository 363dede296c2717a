//! The report as a page that needs nothing else, and as a table.

use std::{
    cell::RefCell,
    io::{self, BufWriter, Write},
};

use askama::Template;
use base64::{Engine, prelude::BASE64_STANDARD};
use countersign_aggregates::Id;
use strum::VariantArray;

use super::{
    Report, Summary,
    writes::{Approval, Flag, Row},
};
use crate::audit::{Result, error::in_file, receipt::Receipt, story::Line, text};

const NAME: &str = "the report";

/// A list that a template reads once, without holding it.
struct Stream<'a, T>(RefCell<&'a mut dyn Iterator<Item = Result<T>>>);

impl<T> Stream<'_, T> {
    fn items(&self) -> impl Iterator<Item = Result<T>> {
        std::iter::from_fn(|| self.0.borrow_mut().next())
    }
}

#[derive(Template)]
#[template(path = "report/report.html")]
struct Page<'a> {
    summary: &'a Summary,
    receipts: &'a [Receipt],
    rows: Stream<'a, Row>,
    notices: Stream<'a, Line>,
}

impl Page<'_> {
    fn flags(&self) -> impl Iterator<Item = (Flag, u64, &[Id])> {
        Flag::VARIANTS.iter().map(|flag| match self.summary.totals.by_flag.get(flag) {
            Some((count, examples)) => (*flag, *count, &examples[..]),
            None => (*flag, 0, &[][..]),
        })
    }

    /// Each row with its receipt in base64.
    fn sample(&self) -> impl Iterator<Item = (&Row, String)> {
        let receipts = self.receipts.iter().map(|it| BASE64_STANDARD.encode(it.to_json()));
        self.summary.totals.sample.values().zip(receipts)
    }
}

impl Report {
    pub fn write_html(&mut self, to: impl Write) -> Result<()> {
        let (mut rows, mut notices) = (self.rows.read()?, self.notices.read()?);
        let page = Page {
            summary: &self.summary,
            receipts: &self.receipts,
            rows: Stream(RefCell::new(&mut rows)),
            notices: Stream(RefCell::new(&mut notices)),
        };
        let mut to = BufWriter::new(to);
        page.write_into(&mut to).and_then(|()| to.flush()).map_err(in_file(NAME))
    }

    /// One row for each proposal.
    pub fn write_csv(&mut self, to: impl Write) -> Result<()> {
        let failed = |error: csv::Error| in_file(NAME)(io::Error::from(error));
        let mut csv =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(to);
        csv.write_record(COLUMNS.map(|(name, _)| name).into_iter().chain(["sampled"]))
            .map_err(failed)?;
        for row in self.rows.read()? {
            let row = row?;
            let sampled = self.receipts.iter().any(|receipt| receipt.proposal == row.id);
            let cells = COLUMNS.map(|(_, of)| text::cell(&of(&row)));
            csv.write_record(cells.into_iter().chain([sampled.to_string()])).map_err(failed)?;
        }
        csv.flush().map_err(in_file(NAME))
    }
}

type Column = (&'static str, fn(&Row) -> String);

const COLUMNS: [Column; 16] = [
    ("proposal", |row| row.id.to_string()),
    ("group", |row| row.group.to_string()),
    ("event", |row| row.event.to_string()),
    ("proposed_at", |row| row.proposed_at.clone()),
    ("requester", |row| row.requester.clone()),
    ("upstream", |row| row.upstream.clone()),
    ("action", |row| row.action.clone()),
    ("arguments", |row| row.arguments.clone()),
    ("requirement", |row| row.needs.clone()),
    ("approvers", |row| each_approval(row, |it| &it.person)),
    ("approved_at", |row| each_approval(row, |it| &it.at)),
    ("proofs", |row| each_approval(row, |it| &it.proof)),
    ("sent_at", |row| row.sent_at.clone()),
    ("status", |row| row.status.to_string()),
    ("investigation", |row| row.finding.clone()),
    ("called_out", |row| row.flags.iter().map(Flag::to_string).collect::<Vec<_>>().join(" | ")),
];

fn each_approval(row: &Row, part: fn(&Approval) -> &String) -> String {
    row.approvals.iter().map(|it| part(it).as_str()).collect::<Vec<_>>().join(" | ")
}
