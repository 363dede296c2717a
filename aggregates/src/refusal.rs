//! Every way of saying no. A refusal's code is its name in snake case, over MCP and HTTP alike.

use crate::{Id, Mode, Time, group::Status, scopes::Scopes};

#[derive(Clone, Debug, PartialEq, thiserror::Error, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    #[error("{0}")]
    InvalidRequest(String),
    #[error("The arguments are not valid: {0}. Correct them and call again.")]
    InvalidArguments(String),
    #[error("{what} is larger than the limit of {limit} bytes. Send less.")]
    TooLarge { what: &'static str, limit: usize },
    #[error("Too many requests. Wait a moment and try again.")]
    RateLimited,
    #[error("There is no such {0}, or it is not yours to see.")]
    NotFound(&'static str),
    #[error("{0}")]
    Conflict(String),

    #[error("Sign in, or present a valid token.")]
    Unauthenticated,
    #[error("The name, password or code is wrong.")]
    WrongCredentials,
    #[error("Too many failed attempts. The account is locked until {0}.")]
    AccountLocked(Time),
    #[error("The request's Origin or CSRF token does not match. Reload the page.")]
    CrossSiteRequest,
    #[error("This needs a person's browser session. An agent's token is never enough.")]
    SessionRequired,
    #[error("This actor may not do that.")]
    WrongActor,
    #[error("This needs the scope {0}. Ask an administrator for it.")]
    InsufficientScope(Scopes),
    #[error("That name is taken.")]
    NameTaken,
    #[error("This is the last administrator. Make another one first.")]
    LastAdmin,
    #[error("That code or challenge has been used already.")]
    AlreadyUsed,
    #[error("The passkey's answer was refused: {0}.")]
    PasskeyRefused(String),

    #[error("{0} is turned off by policy. Do not try again; tell the person.")]
    ActionOff(String),
    #[error("{0} cannot be called: {1}. Tell the person.")]
    ActionUnavailable(String, String),
    #[error("Policy does not allow this value of `{0}`, or it is missing or mistyped.")]
    ResourceNotAllowed(String),
    #[error("Policy names too few people who may approve this. Tell the person.")]
    NoEligibleReviewer,
    #[error("Writes are stopped for {0}. Do not try again until an administrator resumes them.")]
    WritesStopped(String),
    #[error(
        "This server's file differs from the active generation for {0}. An operator must run \
         `countersign apply`, or replace this replica."
    )]
    GenerationDiffers(String),
    #[error("The policy changed while this was being checked. Try again.")]
    GenerationMoved,
    #[error("This change needs the approval of a second person with the security scope.")]
    GovernanceRequired,
    #[error("The operator's file does not let {0} go below `{1}`.")]
    BelowFloor(String, Mode),
    #[error("The upstream did not answer: {0}.")]
    UpstreamUnavailable(String),
    #[error("The draft failed, so nobody was asked to review it: {0}. Correct the call first.")]
    DraftFailed(String),
    #[error("The database refused the query: {0}")]
    QueryRefused(String),
    #[error("{0}")]
    UnsafeRole(String),

    #[error("You have {0} active groups already. Wait for a decision, or cancel one.")]
    TooManyActive(u32),
    #[error("A group holds at most 100 calls. Submit it and start another.")]
    GroupFull,
    #[error("The same call is proposal {0}.")]
    Duplicate(Id),
    #[error("This operation id belongs to a call with other arguments. Use a new id.")]
    OperationIdConflict,
    #[error("The group is not submitted, or part of it still waits for a draft or for votes.")]
    GroupNotReady,
    #[error("An outcome in this group is unknown. The rest is held until it is investigated.")]
    GroupHeld,
    #[error("Another call of this group is being sent. Ask for the status shortly.")]
    GroupBusy,
    #[error("The proposal is {0}, so that is not possible.")]
    WrongStatus(Status),
    #[error("This proposal does not take that kind of consent.")]
    WrongMode,
    #[error("The deadline passed at {0}. Propose it again if it is still wanted.")]
    Expired(Time),
    #[error("The deadline has not passed.")]
    NotDue,
    #[error("The request, draft or policy is not the one that was shown. Look at it again.")]
    DigestMismatch,
    #[error("The latest draft failed, so this cannot be approved. Run the draft again.")]
    DraftNotPassed,
    #[error("Policy does not name you as a reviewer of this proposal.")]
    NotEligible,
    #[error("This proposal needs a reviewer other than its requester.")]
    SelfApproval,
    #[error("You have voted for this proposal already.")]
    AlreadyVoted,
    #[error("Type the target exactly as it is shown.")]
    TargetMismatch,
    #[error("Verify your identity for exactly this decision first. It holds for two minutes.")]
    StepUpRequired,
    #[error("This needs a passkey. Another kind of step-up is not enough.")]
    PasskeyRequired,
    #[error("The votes that still stand do not meet the requirement.")]
    QuorumNotMet,
    #[error("The requester no longer has the authority to make this write.")]
    RequesterLostAuthority,
    #[error("A legal hold covers this, so it cannot be erased.")]
    LegalHold,
    #[error("The event is not well formed: {0}.")]
    MalformedEvent(&'static str),
}

impl Refusal {
    pub fn code(&self) -> &'static str {
        self.into()
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::InvalidRequest(message.into())
    }
}

pub fn ensure(holds: bool, otherwise: Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(otherwise) }
}
