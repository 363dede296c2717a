//! The commands for people and their agents' tokens.

use std::{io::BufRead, path::Path};

use anyhow::{Context, ensure};
use countersign_aggregates::{Actor, Period, scopes::Scopes};

use super::{home::with_ledger, say};
use crate::identity::Identity;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Manage built-in accounts
    #[command(subcommand)]
    User(User),
    /// Manage agents' tokens
    #[command(subcommand)]
    Token(Token),
}

#[derive(clap::Subcommand)]
pub enum User {
    /// Add an account, whose subject in policies is NAME
    Add {
        name: String,
        /// Such as countersign:approve
        #[arg(long, value_delimiter = ',', value_name = "A,B")]
        scopes: Vec<String>,
        /// Read the password from standard input, and do not prompt
        #[arg(long)]
        password_stdin: bool,
    },
}

#[derive(clap::Subcommand)]
pub enum Token {
    /// Print a bearer token for an agent that acts for a person
    Create {
        #[arg(long, value_name = "NAME")]
        user: String,
        #[arg(long, value_name = "NAME")]
        client: String,
        /// By default, all of the person's agent scopes
        #[arg(long, value_delimiter = ',', value_name = "A,B")]
        scopes: Option<Vec<String>>,
        /// Such as 90d. By default it lasts until it is revoked
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<Period>,
    },
}

pub async fn run(config: &Path, command: Command) -> anyhow::Result<()> {
    with_ledger(config, async |config, ledger| {
        let identity = Identity::new(ledger.clone());
        match command {
            Command::User(User::Add { name, scopes, password_stdin }) => {
                let password = read_password(password_stdin)?;
                identity.add_account(Actor::Operator, &name, scopes_of(scopes), &password).await?;
                say(format_args!("Added {name}."))
            }
            Command::Token(Token::Create { user, client, scopes, expires_in }) => {
                let person = identity.person_named(&user).await?;
                let scopes =
                    scopes.map_or_else(|| config.admin.agent_scopes(&person.scopes), scopes_of);
                ensure!(
                    config.admin.agent_scopes(&scopes) == scopes,
                    "an agent cannot have a reviewer's or an administrator's scope"
                );
                say(identity
                    .create_token(Actor::Operator, person.id, &client, scopes, expires_in)
                    .await?)
            }
        }
    })
    .await
}

fn scopes_of(given: Vec<String>) -> Scopes {
    given.iter().map(|scope| scope.trim()).filter(|scope| !scope.is_empty()).collect()
}

fn read_password(from_stdin: bool) -> anyhow::Result<String> {
    if from_stdin {
        return Ok(std::io::stdin().lock().lines().next().transpose()?.unwrap_or_default());
    }
    let ask = |prompt| {
        rpassword::prompt_password(prompt).context("there is no terminal; use --password-stdin")
    };
    let password = ask("Password: ")?;
    ensure!(password == ask("The same again: ")?, "the two passwords differ");
    Ok(password)
}
