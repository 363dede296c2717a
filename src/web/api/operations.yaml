# What each route under /api/v1 takes and gives. `by` is a security scheme or `anyone`; without
# it, the caller is a signed-in person. `body` and `query` name a type that openapi.rs derives a
# schema from. An anchor repeats a schema in place.
shared:
  - &text {type: string}
  - &maybe_text {type: [string, "null"]}
  - &flag {type: boolean}
  - &object {type: object}
  - &objects {type: array, items: *object}
  - &time {type: string, format: date-time}
  - &count {type: integer, minimum: 0, maximum: 18446744073709551615}
  - &id {$ref: "#/components/schemas/Id"}
  - &hash {$ref: "#/components/schemas/Hash"}
  - &status {$ref: "#/components/schemas/Status"}
  - &proposal {$ref: "#/components/schemas/Proposal"}
  - &standing {$ref: "#/components/schemas/Standing"}
  - &progress {$ref: "#/components/schemas/Progress"}
  - &applied {enum: ["yes", "no", unknown]}
  - &items {type: object, required: [items], properties: {items: *objects}}
  - &session {type: object, required: [csrf_token], properties: {csrf_token: *text}}
  - &done {204: null}
  - &governed
    200: {type: object, required: [status], properties: {status: {const: applied}}}
    202:
      type: object
      required: [status, approval_id, approval_url]
      properties: {status: {const: pending}, approval_id: *id, approval_url: *text}

operations:
  GET /openapi.json: {id: showOpenApi, does: This document, by: anyone, answers: {200: *object}}

  POST /session:
    id: signIn
    does: Sign in with a password, and get the session's cookie
    by: anyone
    body: Credentials
    answers: {200: *session}
  POST /session/passkey/challenge:
    {id: beginPasskeySignIn, does: Get a challenge to sign, by: anyone, answers: {200: *object}}
  POST /session/passkey:
    id: signInWithPasskey
    does: Sign in with a passkey
    by: origin
    body: PasskeyAnswer
    answers: {200: *session}
  POST /session/end: {id: signOut, does: Sign out, answers: *done}

  GET /approvals:
    id: listProposals
    does: List proposals, newest first
    query: Filter
    answers:
      200:
        type: object
        required: [items, next_cursor]
        properties: {items: {type: array, items: *proposal}, next_cursor: *maybe_text}
  GET /approvals/{id}: {id: showProposal, does: Show one proposal in full, answers: {200: *proposal}}
  POST /approvals/{id}:
    id: decideProposal
    does: Decide a proposal. Approving needs the digest that was shown
    body: SingleDecision
    answers: {200: *standing}
  POST /approvals/{id}/draft: {id: draftAgain, does: Run the draft again, answers: {200: *proposal}}
  POST /approvals/{id}/observe:
    id: observe
    does: Ask the rule's status tool what happened
    answers: {200: {type: object, required: [observation]}}
  POST /approvals/{id}/verify:
    {id: stepUpForProposal, does: Step up for a proposal, body: Verification, answers: {200: *object}}
  GET /approvals/delivery:
    id: showBacklog
    does: Show what each receiver of notifications has yet to get
    answers:
      200:
        type: object
        required: [pending, failed, receivers]
        properties: {pending: *count, failed: *count, receivers: *objects}

  GET /groups/{id}:
    id: showGroup
    does: Show a group, with the calls that you may see
    answers:
      200:
        type: object
        required: [status, calls]
        properties: {status: *status, calls: {type: array, items: *proposal}}
  POST /groups/{id}:
    id: decideGroup
    does: Decide calls of a group
    body: Decision
    answers:
      200:
        type: object
        required: [id, status, calls]
        properties: {id: *id, status: *status, calls: {type: array, items: *standing}}
  POST /groups/{id}/verify:
    {id: stepUpForGroup, does: Step up for calls of a group, body: Verification, answers: {200: *object}}

  POST /mcp/actions:
    id: act
    does: Make a read, or propose a write
    by: token
    body: Act
    answers:
      200: {anyOf: [*progress, {type: object, required: [result], properties: {result: *object}}]}
      202: *progress
  POST /mcp/actions/{id}/confirm:
    id: confirm
    does: Confirm a write, or resume an approved one
    by: token
    answers: {200: *progress, 202: *progress}
  POST /webhooks/github:
    id: notePush
    does: Fetch a project's docs, after a push
    by: signature
    body: Push
    answers: {202: null}

  GET /account:
    id: showOwnAccount
    does: Show your account and its passkeys
    answers:
      200:
        type: object
        required: [account, passkeys]
        properties: {account: *object, passkeys: *objects}
  POST /account/password:
    id: changePassword
    does: Change your password
    body: NewPassword
    answers: *done
  POST /account/verify:
    id: stepUpForFactors
    does: Step up for one change of second factors
    body: Verification
    answers: {200: *object}
  POST /account/totp/setup:
    id: beginTotp
    does: Get a secret for an authenticator app
    answers: {200: {type: object, required: [ticket, secret, uri, qr_code]}}
  POST /account/totp:
    id: enrolTotp
    does: Enrol an authenticator app
    body: NewTotp
    answers: *done
  POST /account/totp/remove: {id: removeTotp, does: Remove the authenticator app, answers: *done}
  POST /account/passkeys/options:
    {id: beginPasskey, does: Get options for navigator.credentials.create, answers: {200: *object}}
  POST /account/passkeys:
    id: enrolPasskey
    does: Enrol a passkey
    body: NewPasskey
    answers: *done
  POST /account/passkeys/remove:
    id: removePasskey
    does: Remove a passkey
    body: WhichPasskey
    answers: *done

  GET /admin:
    id: showOverview
    does: Show what is stopped, and what waits for an administrator
    answers:
      200:
        type: object
        required: [governed, stopped, awaiting_acceptance, proposed_changes, warnings]
  POST /admin/stop: {id: stopWrites, does: Stop writes, body: Switching, answers: *done}
  POST /admin/resume: {id: resumeWrites, does: Resume writes, body: Switching, answers: *done}
  POST /admin/accept:
    id: acceptActions
    does: Accept new or changed actions
    body: Accepting
    answers: *governed
  GET /admin/policy:
    id: showModes
    does: Show each action's mode, and the policy page's rules
    answers: {200: {type: object, required: [generation, settings, rules, modes]}}
  POST /admin/policy/preview:
    id: previewModes
    does: Show what other settings or rules would change
    body: Modes
    answers: {200: {type: object, required: [settings, actions, rules, recorded]}}
  POST /admin/policy:
    {id: setModes, does: Replace the policy page's settings or rules, body: Modes, answers: *governed}
  GET /admin/accounts: {id: listAccounts, does: List accounts, answers: {200: *items}}
  POST /admin/accounts:
    id: addAccount
    does: Add a built-in account
    body: NewAccount
    answers: {201: {type: object, required: [id], properties: {id: *id}}}
  POST /admin/accounts/{id}:
    id: editAccount
    does: Change an account
    body: AccountEdit
    answers: *done
  GET /admin/tokens: {id: listTokens, does: List agents' tokens, answers: {200: *items}}
  POST /admin/tokens/{id}/revoke: {id: revokeToken, does: Revoke a token, answers: *done}

components:
  securitySchemes:
    session:
      type: apiKey
      in: cookie
      name: countersign_session
      description: Over HTTPS, its name is __Host-countersign_session
    csrf: {type: apiKey, in: header, name: X-CSRF-Token, description: From signing in}
    origin: {type: apiKey, in: header, name: Origin, description: The server's public_url}
    token: {type: http, scheme: bearer, description: An agent's token}
    signature: {type: apiKey, in: header, name: X-Hub-Signature-256}
  responses:
    Problem:
      description: A refusal or a fault, with a stable code
      content:
        application/problem+json:
          schema:
            type: object
            required: [status, title, code, detail]
            properties: {status: {type: integer}, title: *text, code: *text, detail: *text}
  schemas:
    Id: {type: string, format: uuid}
    Proposal:
      description: In a list, it lacks the request, draft, requirement, votes, result and timeline
      type: object
      required: [id, group_id, status, applied, digest, upstream, action, created_at, expires_at]
      properties:
        id: *id
        group_id: *id
        approval_url: *text
        status: *status
        applied: *applied
        digest: *hash
        upstream: *text
        action: *text
        requester: *text
        changed: *flag
        created_at: *time
        expires_at: *time
        request: *object
        draft: *object
        requirement: *object
        votes: *objects
        result: *object
        timeline: *objects
    Standing:
      type: object
      required: [id, status, applied, digest, votes, changed]
      properties:
        {id: *id, status: *status, applied: *applied, digest: *hash, votes: *count, changed: *flag}
    Progress:
      type: object
      required: [code, message, approval_id, approval_url, digest, status, applied, expires_at, next]
      properties:
        code: *text
        message: *text
        approval_id: *id
        group_id: *id
        approval_url: *text
        digest: *hash
        status: *status
        applied: *applied
        expires_at: *time
        draft: *object
        result: *object
