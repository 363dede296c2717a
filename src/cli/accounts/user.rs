//! `countersign user`.

use std::io::{BufRead, Read};

use anyhow::{Context, ensure};
use countersign_aggregates::Actor;

use super::{list, say, scopes_of};
use crate::identity::{AccountEdit, Identity};

/// Longer than any password, so that one which is too long is refused and never cut.
const LINE_BYTES_MAX: u64 = 4096;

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
            return first_line_of_input();
        }
        let ask = |prompt| {
            rpassword::prompt_password(prompt).context("there is no terminal; use --password-stdin")
        };
        let password = ask("Password: ")?;
        ensure!(password == ask("The same again: ")?, "the two passwords differ");
        Ok(password)
    }
}

/// What an editor or a shell adds unseen would make a password that nobody can type.
fn first_line_of_input() -> anyhow::Result<String> {
    let mut line = String::new();
    let read = std::io::stdin().lock().take(LINE_BYTES_MAX).read_line(&mut line);
    read.context("cannot read the password from standard input")?;
    let password = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(
        !password.contains(|it: char| it.is_control() && it != '\t'),
        "the password has a control character; give it as one line of UTF-8 text"
    );
    Ok(password.to_owned())
}
