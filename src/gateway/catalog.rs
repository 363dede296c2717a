//! Every action that can be called: what the upstreams offer, under the active generation.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use countersign_aggregates::{
    Hash, Refusal, State,
    control::Control,
    policy::{DraftMethod, Effect, Policy, Terms},
};

use super::{Action, DocVersion, Docs, Gateway, Kind, Upstream, names};
use crate::ledger::{Error, Fault};

/// `countersign check` lists them all.
const WARNINGS_MAX: usize = 20;

pub struct Catalog {
    pub generation: u64,
    pub policy: Policy,
    /// By upstream, and then by name.
    pub actions: BTreeMap<String, BTreeMap<String, Arc<Action>>>,
    /// Those that are MCP tools, by the tool's name.
    pub tools: BTreeMap<String, Arc<Action>>,
    /// What is wrong with those that are published and yet missing.
    pub problems: BTreeMap<(String, String), String>,
    control_version: u32,
}

pub type Offered = BTreeMap<String, Kind>;

impl Upstream {
    /// Its actions by name, once it has been heard from.
    pub fn offered(&self) -> Option<Offered> {
        let mut offered = Offered::new();
        match self {
            Self::Backend(backend) => {
                for tool in backend.tools.load().as_ref()?.iter() {
                    let (backend, schema) = (backend.clone(), Arc::default());
                    offered.insert(
                        tool.name.to_string(),
                        Kind::Tool { backend, tool: tool.clone().into(), schema },
                    );
                }
                // A name goes into the log and its projections as it is.
                offered.retain(|name, _| {
                    (1..=200).contains(&name.len()) && !name.contains(char::is_control)
                });
            }
            Self::Project(project) => {
                let docs = project.docs.load_full()?;
                for (api, description) in
                    docs.apis.iter().filter_map(|(api, it)| Some((api, it.as_ref().ok()?)))
                {
                    for (name, call) in &description.actions {
                        let doc =
                            DocVersion { path: Docs::api_path(api), commit: docs.commit.clone() };
                        let (project, summary) = (project.clone(), description.summary.clone());
                        offered.insert(
                            Docs::action_name(api, name),
                            Kind::Call { project, call: call.clone(), summary, doc },
                        );
                    }
                }
            }
        }
        Some(offered)
    }
}

impl Gateway {
    /// The catalog for this state, or for a later one.
    pub async fn catalog(&self, state: &State) -> Result<Arc<Catalog>, Fault> {
        match self.built_catalog(state) {
            Some(catalog) => Ok(catalog),
            None => Box::pin(self.build_catalog(state)).await,
        }
    }

    fn built_catalog(&self, state: &State) -> Option<Arc<Catalog>> {
        self.catalog.load_full().filter(|it| it.control_version >= state.control.version)
    }

    async fn build_catalog(&self, state: &State) -> Result<Arc<Catalog>, Fault> {
        let mut warned = self.rebuilding.lock().await;
        if let Some(catalog) = self.built_catalog(state) {
            return Ok(catalog);
        }
        let policy = self.ledger.active_policy(state).await?;
        let policy = policy.ok_or_else(|| Fault::unavailable("no generation has been applied"))?;
        let catalog = Arc::new(Catalog::build(policy, &self.file, &state.control, &self.upstreams));
        self.catalog.store(Some(catalog.clone()));
        let warnings: BTreeSet<_> = catalog.idle_rules().chain(catalog.broken_actions()).collect();
        warnings.difference(&warned).take(WARNINGS_MAX).for_each(|it| tracing::warn!("{it}"));
        *warned = warnings;
        Ok(catalog)
    }

    pub async fn current_catalog(&self) -> Result<Arc<Catalog>, Fault> {
        self.catalog(&self.ledger.head()?.state).await
    }

    /// The action, and its catalog. It is refused only on the whole log, since another process may
    /// just have applied a file or accepted it.
    pub(super) async fn callable(
        &self,
        upstream: &str,
        name: &str,
    ) -> Result<(Arc<Catalog>, Arc<Action>), Error> {
        let mut catalog = self.current_catalog().await?;
        if catalog.callable(upstream, name).is_err() {
            self.ledger.sync().await?;
            catalog = self.current_catalog().await?;
        }
        let action = catalog.callable(upstream, name)?;
        Ok((catalog, action))
    }

    /// To be called after an upstream's offer has changed.
    pub(super) async fn forget_catalog(&self) {
        let _alone = self.rebuilding.lock().await;
        self.catalog.store(None);
    }
}

impl Catalog {
    pub fn build(
        policy: Policy,
        file: &Policy,
        control: &Control,
        upstreams: &BTreeMap<String, Upstream>,
    ) -> Self {
        let file = file.with_page_of(&policy);
        let (mut actions, mut problems) = (BTreeMap::<_, BTreeMap<_, _>>::new(), BTreeMap::new());
        for (id, upstream) in upstreams {
            let Some(offered) = upstream.offered() else { continue };
            let builder =
                Builder { policy: &policy, file: &file, control, upstream: id, offered: &offered };
            let built = actions.entry(id.clone()).or_default();
            for (name, kind) in offered.iter().filter(|(name, _)| policy.publishes(id, name)) {
                match builder.action(name, kind) {
                    Ok(action) => drop(built.insert(name.clone(), Arc::new(action))),
                    Err(problem) => drop(problems.insert((id.clone(), name.clone()), problem)),
                }
            }
        }
        let all = actions.values().flat_map(BTreeMap::values);
        let (wanted, listed): (Vec<_>, Vec<_>) =
            all.filter_map(|it| Some((wanted_name(it)?, it.clone()))).unzip();
        let tools = names::assign(&wanted).into_iter().zip(listed).collect();
        Self {
            generation: control.generation,
            control_version: control.version,
            policy,
            actions,
            tools,
            problems,
        }
    }

    pub fn get(&self, upstream: &str, name: &str) -> Option<&Arc<Action>> {
        self.actions.get(upstream)?.get(name)
    }

    /// The action, if it can be called, or else why not.
    pub fn callable(&self, upstream: &str, name: &str) -> Result<Arc<Action>, Refusal> {
        let action = self.get(upstream, name).ok_or_else(|| {
            let problem = self.problems.get(&(upstream.to_owned(), name.to_owned()));
            let why = problem.map_or("it does not exist, or is not published", String::as_str);
            Refusal::ActionUnavailable(name.to_owned(), why.to_owned())
        })?;
        action.require_callable().map(|()| action.clone())
    }

    /// Why each published action that cannot be called cannot.
    pub fn broken_actions(&self) -> impl Iterator<Item = String> {
        self.problems
            .iter()
            .map(|((upstream, name), why)| format!("{upstream}: {name} cannot be called: {why}"))
    }

    pub fn idle_rules(&self) -> impl Iterator<Item = String> {
        self.actions.iter().flat_map(|(upstream, actions)| {
            let in_file = self.policy.upstreams.get(upstream).map(|it| &it.tool_rules);
            let rules = in_file.into_iter().chain(self.policy.page_rules.get(upstream)).flatten();
            let names = || actions.keys().chain(self.problems.keys().map(|(_, name)| name));
            let idle =
                rules.filter(move |rule| !names().any(|name| rule.pattern.matches_name(name)));
            idle.map(move |rule| {
                format!("{upstream}: the rule for `{}` matches nothing", rule.pattern.as_str())
            })
        })
    }
}

/// A backend's tools are all listed. A project's actions are only where the file publishes them.
fn wanted_name(action: &Action) -> Option<(String, String)> {
    let prefix = match &action.kind {
        Kind::Tool { backend, .. } => backend.prefix(),
        Kind::Call { project, .. } => {
            project.settings.published_tools.as_ref().map(|_| format!("{}_", project.name()))?
        }
    };
    Some((format!("{prefix}{}", action.name), format!("{}\n{}", action.upstream, action.name)))
}

struct Builder<'a> {
    policy: &'a Policy,
    file: &'a Policy,
    control: &'a Control,
    upstream: &'a str,
    offered: &'a Offered,
}

impl Builder<'_> {
    fn action(&self, name: &str, kind: &Kind) -> Result<Action, String> {
        let terms = self.policy.terms(self.upstream, name, kind.claim())?;
        let mut described = vec![kind.described()];
        let drafts_with = match &terms.draft {
            Some(DraftMethod::Preview { tool, .. }) => Some(tool),
            Some(DraftMethod::ReadBefore(read)) => Some(&read.tool),
            _ => None,
        };
        for tool in drafts_with.into_iter().chain(terms.setting(|it| &it.status_tool)) {
            described.push(self.read_tool(tool)?.described());
        }
        let draft_scopes = match drafts_with {
            Some(tool) => {
                self.policy.terms(self.upstream, tool, self.read_tool(tool)?.claim())?.scopes
            }
            None => Default::default(),
        };
        require_a_draft(&terms, kind)?;
        let mut on_page =
            self.policy.page_rules_for(self.upstream, name).flat_map(|it| &it.approval);
        if kind.follows_contract() && on_page.any(|it| it.draft_method() != Ok(None)) {
            return Err("only the operator's file can replace its draft contract".into());
        }
        let described = Hash::of_json("countersign/1 described", &described);
        let definition = terms.definition(described);
        let ours = self.file.terms(self.upstream, name, kind.claim());
        let blocked = if ours.is_ok_and(|terms| terms.definition(described) == definition) {
            let why = "its request has a new form, and waits for an administrator to accept it";
            self.awaits_acceptance(name, kind)
                .then(|| Refusal::ActionUnavailable(name.into(), why.into()))
        } else {
            Some(Refusal::GenerationDiffers(name.into()))
        };
        Ok(Action {
            upstream: self.upstream.into(),
            name: name.into(),
            kind: kind.clone(),
            terms,
            definition,
            draft_scopes,
            blocked,
        })
    }

    fn read_tool(&self, name: &str) -> Result<&Kind, String> {
        let reads = |kind: &&Kind| {
            self.policy
                .terms(self.upstream, name, kind.claim())
                .is_ok_and(|it| it.effect == Effect::Read)
        };
        let found = self.offered.get(name).filter(reads);
        found.ok_or_else(|| {
            format!("its rule names `{name}`, which is not a published read of the same upstream")
        })
    }

    fn awaits_acceptance(&self, name: &str, kind: &Kind) -> bool {
        let Kind::Call { project, call, .. } = kind else { return false };
        let accepted =
            self.control.known(self.upstream, name).is_some_and(|it| it.hash == call.route());
        !accepted && !project.settings.trust_descriptions
    }
}

fn require_a_draft(terms: &Terms, kind: &Kind) -> Result<(), String> {
    use countersign_aggregates::Mode;
    match (&terms.draft, kind) {
        (_, Kind::Call { project, .. }) if project.http.is_none() => {
            Err("its project has no `api`".into())
        }
        // An upstream ignores an argument that it does not know, and would apply the write.
        (Some(DraftMethod::DryRun(dry_run)), _) => {
            match dry_run.arguments.keys().find(|it| !kind.takes(it)) {
                Some(unknown) => {
                    Err(format!("its dry_run sets `{unknown}`, which it does not take"))
                }
                None => Ok(()),
            }
        }
        (None, Kind::Call { call, .. })
            if terms.effect == Effect::Write && !call.places_draft() =>
        {
            let allowed = terms.mode == Mode::Open || terms.approvals().any(|it| it.allow_no_draft);
            let why = "it has no draft. In its rule, give it a draft method, `allow_no_draft: true`, or `effect: read`";
            allowed.then_some(()).ok_or_else(|| why.into())
        }
        _ => Ok(()),
    }
}
