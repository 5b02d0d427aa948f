//! The answer to whether a call may run.

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Allow,
    Ask {
        why: String,
        /// The rules that would let this call through from now on. The list is empty if no rule can.
        always: Vec<String>,
        cause: AskCause,
    },
    /// The reason, for the model.
    Deny(String),
}

/// Why a call needs approval, which settles who may give it. The strictest cause is last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AskCause {
    /// No rule allows the call. This is the only cause that a hook or a skill's author can lift.
    NoRule,
    /// The command needs the network, or must leave the sandbox. `bypassPermissions` lifts this.
    Sandbox,
    /// The call writes a path that can make something else run code. `bypassPermissions` lifts this.
    ProtectedPath,
    /// Plan mode is on, and the command is not known to only read.
    PlanMode,
    /// An ask rule matches, a deny rule may match, or a critical path would be removed.
    Rule,
}

impl Decision {
    /// Asks because no rule allows the call, and offers the rule `always`.
    pub(super) fn ask(why: impl Into<String>, always: Option<String>) -> Self {
        Self::Ask { why: why.into(), always: always.into_iter().collect(), cause: AskCause::NoRule }
    }

    /// Asks for a cause that no allow rule lifts.
    pub(super) fn ask_because(cause: AskCause, why: impl Into<String>) -> Self {
        Self::Ask { why: why.into(), always: Vec::new(), cause }
    }

    /// Asks in every mode.
    pub(super) fn ask_always(why: impl Into<String>) -> Self {
        Self::ask_because(AskCause::Rule, why)
    }

    /// The decision on a call that does both things.
    pub(super) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Deny(why), _) | (_, Self::Deny(why)) => Self::Deny(why),
            (Self::Allow, decision) | (decision, Self::Allow) => decision,
            (
                Self::Ask { mut why, mut always, cause },
                Self::Ask { why: next_why, always: more, cause: next_cause },
            ) => {
                // The reason shown is the one that is hardest to lift.
                if next_cause > cause || (more.is_empty() && !always.is_empty()) {
                    why = next_why;
                }
                if always.is_empty() || more.is_empty() {
                    always.clear();
                } else if !more.iter().all(|rule| always.contains(rule)) {
                    always.extend(more);
                }
                Self::Ask { why, always, cause: cause.max(next_cause) }
            }
        }
    }

    /// Combines `other` into this decision, as [`Decision::and`] does.
    pub(super) fn add(&mut self, other: Self) {
        *self = std::mem::replace(self, Self::Allow).and(other);
    }
}
