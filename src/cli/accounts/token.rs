//! `countersign token`.

use anyhow::ensure;
use countersign_aggregates::{Actor, Id, Period};

use super::{list, say, scopes_of};
use crate::{config::Config, identity::Identity};

#[derive(clap::Subcommand)]
pub enum Command {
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
    /// List the live tokens, without their secrets
    List {
        /// Only this person's
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Revoke a token, by the id that `token list` shows
    Revoke { id: Id },
}

pub async fn run(identity: &Identity, config: &Config, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Create { user, client, scopes, expires_in } => {
            let person = identity.person_named(&user).await?;
            let scopes =
                scopes.map_or_else(|| config.admin.agent_scopes(&person.scopes), scopes_of);
            ensure!(
                config.admin.agent_scopes(&scopes) == scopes,
                "an agent cannot have a reviewer's or an administrator's scope"
            );
            let by = Actor::Operator;
            say(identity.create_token(by, person.id, &client, scopes, expires_in).await?)
        }
        Command::List { user, json } => {
            let person = match user {
                Some(name) => Some(identity.person_named(&name).await?.id),
                None => None,
            };
            let tokens = identity.list_tokens(&identity.ledger.head()?.state, person).await?;
            list(&tokens, json, ["ID", "USER", "CLIENT", "ISSUED", "EXPIRES", "SCOPES"], |it| {
                let (id, scopes) = (it.id.to_string(), it.scopes.to_string());
                let expires = it.expires_at.as_deref().unwrap_or("never");
                [&id, &it.user, &it.client, &it.issued_at, expires, &scopes].map(String::from)
            })
        }
        Command::Revoke { id } => {
            identity.withdraw_token(Actor::Operator, id).await?;
            say(format_args!("Revoked {id}."))
        }
    }
}
