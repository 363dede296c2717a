//! `countersign user`.

use std::io::BufRead;

use anyhow::{Context, ensure};
use countersign_aggregates::Actor;

use super::{list, say, scopes_of};
use crate::identity::{AccountEdit, Identity};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a built-in account, whose subject in policies is NAME
    Add {
        name: String,
        /// Such as countersign:approve
        #[arg(long, value_delimiter = ',', value_name = "A,B")]
        scopes: Vec<String>,
        #[command(flatten)]
        password: PasswordInput,
    },
    /// List the accounts
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Replace an account's scopes
    SetScopes {
        name: String,
        /// With no read: or write: scope among them, it gets read:* and write:*
        #[arg(long, required = true, value_delimiter = ',', value_name = "A,B")]
        scopes: Vec<String>,
    },
    /// Set a new password, which ends the person's sessions and tokens
    Password {
        name: String,
        #[command(flatten)]
        password: PasswordInput,
    },
    /// Disable an account, which ends its sessions and tokens
    Disable { name: String },
    /// Enable an account that is disabled or locked
    Enable { name: String },
    /// Remove all of a person's second factors, which ends their sessions
    ResetFactors { name: String },
}

#[derive(clap::Args)]
pub struct PasswordInput {
    /// Read the password from standard input, and do not prompt
    #[arg(long)]
    password_stdin: bool,
}

pub async fn run(identity: &Identity, command: Command) -> anyhow::Result<()> {
    let (name, edit, done) = match command {
        Command::Add { name, scopes, password } => {
            let password = password.read()?;
            identity.add_account(Actor::Operator, &name, scopes_of(scopes), &password).await?;
            return say(format_args!("Added {name}."));
        }
        Command::List { json } => {
            let accounts = identity.list_accounts(&identity.ledger.head()?.state).await?;
            return list(&accounts, json, ["NAME", "KIND", "STATUS", "FACTORS", "SCOPES"], |it| {
                let kind = if it.outside { "outside" } else { "built-in" };
                [&it.name, kind, it.status, &it.factors(), &it.scopes.to_string()].map(String::from)
            });
        }
        Command::SetScopes { name, scopes } => {
            (name, AccountEdit::SetScopes { scopes: scopes_of(scopes) }, "Set the scopes of")
        }
        Command::Password { name, password } => {
            (name, AccountEdit::SetPassword { password: password.read()? }, "Set the password of")
        }
        Command::Disable { name } => (name, AccountEdit::Disable, "Disabled"),
        Command::Enable { name } => (name, AccountEdit::Enable, "Enabled"),
        Command::ResetFactors { name } => {
            (name, AccountEdit::ResetFactors, "Removed the second factors of")
        }
    };
    identity.edit_account(Actor::Operator, identity.person_named(&name).await?.id, edit).await?;
    say(format_args!("{done} {name}."))
}

impl PasswordInput {
    fn read(&self) -> anyhow::Result<String> {
        if self.password_stdin {
            return Ok(std::io::stdin().lock().lines().next().transpose()?.unwrap_or_default());
        }
        let ask = |prompt| {
            rpassword::prompt_password(prompt).context("there is no terminal; use --password-stdin")
        };
        let password = ask("Password: ")?;
        ensure!(password == ask("The same again: ")?, "the two passwords differ");
        Ok(password)
    }
}
