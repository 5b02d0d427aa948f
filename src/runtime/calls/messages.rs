//! SendMessage: who may write to whom, and how a message is kept until it is read.

use super::agent_tools::Done;
use crate::{
    runtime::{MAIN, agent::toolset::tool_name, context::report, supervisor::Supervisor},
    session::{Budget, Event, Reason},
    tools::Input,
};

/// Tools that change nothing and read nothing, so that having one lets an agent do nothing on another's behalf.
const HARMLESS_TOOLS: [&str; 3] = ["TodoWrite", "SendMessage", "TaskStop"];

impl Supervisor {
    /// Puts the message in the addressee's inbox, and resumes an addressee that has ended.
    pub(super) fn send_message(&mut self, sender: usize, input: Input) -> Done {
        let target = self.addressee(input.required("to")?)?;
        let text = input.text("message")?;
        if target == sender || text.trim().is_empty() {
            return Err("A message needs some text, and another agent to go to.".into());
        }
        let agent = self.log.agent(target);
        let has_ended = target != MAIN && !agent.is_at_work();
        let is_stopped_by_user = match &self.workers[target].run.ending {
            Some((_, reason)) => *reason == Some(Reason::User),
            None => has_ended && agent.reason == Some(Reason::User),
        };
        if is_stopped_by_user {
            return Err("The user stopped that agent, and only they can resume it.".into());
        }
        // An ancestor gets the sender's report anyway, and a descendant is one that the sender could start afresh.
        let is_own_line = self.is_within(target, sender) || !has_ended && self.is_within(sender, target);
        if !is_own_line && let Some(excess) = self.excess_over(target, sender) {
            return Err(format!(
                "You cannot message that agent, as {excess}, and so it could do for you what you may not. \
                 Put what you need in your report, or message main."
            ));
        }
        if has_ended {
            self.resume(target, Some(sender))?;
        }
        self.record_event(target, Event::Messaged { from: self.log.agent(sender).id.clone(), text: text.into() });
        self.queue_mail(target, report::message(self.log.agent(sender), text), true);
        let result = if has_ended { "Resumed in the background; its report will come as a message." } else { "Sent." };
        Ok(Some(result.into()))
    }

    /// Names one way in which `target` is freer than `sender`, if there is any.
    fn excess_over(&self, target: usize, sender: usize) -> Option<String> {
        if self.mode(target).is_looser_than(self.mode(sender)) {
            return Some(format!("you work in {} mode and it does not", self.mode(sender).name()));
        }
        let mut above = self.log.session().lineage(self.log.agent(sender));
        if above.any(|owner| owner.budget != Budget::default() && !self.is_within(target, owner.index)) {
            return Some("its work would not count against your budget".into());
        }
        // An agent that has not begun has no list of tools yet.
        let mut tools = self.log.agent(target).profile.tools.to_vec();
        if tools.is_empty() {
            tools = self.tools(target).into_iter().map(|tool| tool_name(&tool).to_owned()).collect();
        }
        let worker = &self.workers[sender];
        for tool in tools.iter().filter(|tool| !HARMLESS_TOOLS.contains(&tool.as_str())) {
            let is_withdrawn = worker.run.skills.iter().any(|skill| skill.denies(tool));
            let is_for_memory = worker.definition.as_ref().is_some_and(|own| !own.offers(tool));
            if is_withdrawn || is_for_memory || !self.may_have(sender, tool) {
                return Some(format!("it has {tool} and you do not"));
            }
        }
        let own = worker.definition.as_ref()?;
        let other = self.workers[target].definition.as_ref();
        if own.read_only && !other.is_some_and(|other| other.read_only) {
            return Some("you are read-only and it is not".into());
        }
        let rules = own.scoped_rules();
        if !rules.is_empty() && other.is_none_or(|other| other.scoped_rules() != rules) {
            return Some("your file narrows your tools and not its tools".into());
        }
        if own.hooks.guards_tools() && other.is_none_or(|other| other.name != own.name) {
            return Some("hooks in your file guard your calls and not its calls".into());
        }
        None
    }
}
