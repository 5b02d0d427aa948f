//! The tools that act on agents and the session, which the supervisor carries out itself.

use std::sync::Arc;

use serde::{Deserialize, de::DeserializeOwned};

use super::{CallEvent, CallState};
use crate::{
    config::Skill,
    runtime::{
        MAIN,
        agent::spawn::SpawnRequest,
        context::report,
        supervisor::{Supervisor, jobs::JobEvent},
    },
    session::{
        Agent, Choice, EFFORTS, Event, Mode, Origin, Question, Reason, ResultContent, Status, Todo, Tool, ToolResult,
        ToolUse, format,
    },
    tools::Input,
};

#[derive(Deserialize)]
struct TodoInput {
    todos: Vec<Todo>,
}

#[derive(Deserialize)]
struct QuestionInput {
    questions: Vec<Choice>,
}

#[derive(Deserialize)]
struct PlanInput {
    plan: String,
}

fn input<T: DeserializeOwned>(call: &ToolUse) -> Result<T, String> {
    let mut input = call.input.clone();
    // Models often give a list as the text of its JSON.
    for key in ["todos", "questions"] {
        if let Some(list) = input[key].as_str().and_then(|text| serde_json::from_str(text).ok()) {
            input[key] = list;
        }
    }
    T::deserialize(input).map_err(|error| format!("Wrong arguments for {}: {error}.", call.name))
}

/// The text of a result, an error for the model, or `None` if the result comes later.
pub type Done = Result<Option<String>, String>;

impl Supervisor {
    /// Carries out an authorized call of a tool that acts on agents or the session.
    pub fn run_agent_tool(&mut self, index: usize, call: ToolUse) {
        let done = match Tool::named(&call.name) {
            Some(Tool::Agent) => self.delegate(index, &call.id, Input(&call.input)),
            Some(Tool::SendMessage) => self.send_message(index, Input(&call.input)),
            Some(Tool::TaskStop) => self.stop_task(index, Input(&call.input)),
            Some(Tool::TaskCreate) => self.create_task(index, &call),
            Some(Tool::TaskGet) => self.get_task(Input(&call.input)),
            Some(Tool::TaskList) => self.list_tasks(),
            Some(Tool::TaskUpdate) => self.update_task(index, &call),
            Some(Tool::Skill) => self.invoke_skill(index, &call.id, Input(&call.input)),
            Some(Tool::TodoWrite) => input(&call).map(|TodoInput { todos }| {
                self.record_event(index, Event::TodosSet(todos));
                Some("The list is updated.".into())
            }),
            Some(Tool::AskUserQuestion) => input(&call).and_then(|QuestionInput { questions }| {
                if questions.is_empty() {
                    return Err("Give at least one question.".into());
                }
                self.put_to_user(index, &call.id, Question::Choices { questions })
            }),
            Some(Tool::ExitPlanMode) if self.log.session().mode != Mode::Plan => {
                Err("You are not in plan mode: go ahead.".into())
            }
            Some(
                Tool::Read
                | Tool::Write
                | Tool::Edit
                | Tool::Glob
                | Tool::Grep
                | Tool::Bash
                | Tool::WebFetch
                | Tool::WebSearch,
            )
            | None => Err(format!("{} does not act on the session.", call.name)),
            Some(Tool::ExitPlanMode) => {
                input(&call).and_then(|PlanInput { plan }| self.put_to_user(index, &call.id, Question::Plan { plan }))
            }
        };
        self.finish_agent_tool(index, &call.id, Origin::Tool, done);
    }

    /// Answers the call and runs its hook, unless its result is to come later.
    pub fn finish_agent_tool(&mut self, index: usize, id: &str, origin: Origin, done: Done) {
        let is_error = done.is_err();
        if let Some(text) = done.unwrap_or_else(Some) {
            let result = ToolResult { tool_use_id: id.into(), content: ResultContent::Text(text), is_error };
            self.answer_and_review(index, origin, result);
        }
    }

    fn delegate(&mut self, index: usize, id: &str, input: Input) -> Done {
        let (description, brief) = (input.text("description")?, input.text("prompt")?);
        if brief.trim().is_empty() {
            return Err("The prompt is empty: the subagent knows nothing but what you write there.".into());
        }
        let given = |key| input.optional(key).map(|text| text.map(str::trim).filter(|text| !text.is_empty()));
        let request = SpawnRequest {
            parent: index,
            agent_type: given("subagent_type")?.unwrap_or("general-purpose").into(),
            description: if description.trim().is_empty() { format::excerpt(brief, 40) } else { description.into() },
            brief: brief.into(),
            call: Some(id.into()),
            background: input.flag("run_in_background")?.unwrap_or(true),
            name: given("name")?.map(Into::into),
            model: given("model")?.map(Into::into),
            effort: input.choice("effort", &EFFORTS)?.map(Into::into),
            isolated: input.choice("isolation", &["worktree"])?.is_some(),
        };
        let child = self.spawn(request)?;
        Ok(self.await_or_announce(index, id, child))
    }

    fn await_or_announce(&mut self, index: usize, id: &str, child: usize) -> Option<String> {
        let child = self.log.agent(child);
        if child.spawn.background {
            return Some(report::launched(child));
        }
        self.set_state(index, id, CallState::Delegated);
        None
    }

    /// The agent with this id, or else the latest one with this name.
    pub(super) fn addressee(&self, address: &str) -> Result<usize, String> {
        let address = address.trim();
        let session = self.log.session();
        session.addressed(address).map(|agent| agent.index).ok_or_else(|| {
            let at_work = session.at_work().filter(|agent| agent.index != MAIN && !agent.spawn.teammate).take(30);
            let known: Vec<_> = at_work.map(|agent| format!("{} ({})", agent.id, agent.label())).collect();
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            let mut text = format!("Nothing has the id or name `{address}`. Agents at work: {known}.");
            if session.teammates().len() > 0 {
                let team: Vec<_> =
                    [session.main()].into_iter().chain(session.teammates()).map(Agent::address).collect();
                text += &format!(" The team: {}.", team.join(", "));
            }
            text
        })
    }

    fn stop_task(&mut self, index: usize, input: Input) -> Done {
        let address = input.required("task_id").or_else(|lack| input.required("shell_id").or(Err(lack)))?.trim();
        if self.workers[index].shells.remove(address).is_some() {
            return Ok(Some("The command is stopped.".into()));
        }
        let no_command = |why| format!("{why} If it was a background command of yours, it has already ended.");
        let target = &self.log.session().agents[self.addressee(address).map_err(no_command)?];
        if !self.log.session().lineage(target).skip(1).any(|ancestor| ancestor.index == index) {
            return Err("You may stop only agents that you or your subagents started.".into());
        }
        if target.spawn.teammate && target.status == Status::Interrupted {
            self.stop_teammate_between_runs(target.index, &Reason::Agent);
            return Ok(Some("It is stopped, and its tasks are free.".into()));
        }
        if target.status.is_end() {
            return Ok(Some(format!("It has already ended: {}.", target.status.name())));
        }
        let victims: Vec<_> = self.log.session().subtree(target).map(|agent| agent.index).collect();
        self.stop(&victims, Reason::Agent);
        Ok(Some("It is being stopped.".into()))
    }

    fn invoke_skill(&mut self, index: usize, id: &str, input: Input) -> Done {
        let (name, arguments) = (input.required("skill")?, input.optional("args")?.unwrap_or_default().to_owned());
        let skill = self.config.files().skill(name).filter(|skill| skill.model_invocable).cloned();
        let skill = skill.ok_or_else(|| format!("There is no skill `{name}` that you may run."))?;
        let (expander, id) = (self.expander(index), id.to_owned());
        let namer = self.step_namer(index);
        self.start_job(index, async move {
            let text = namer.run("a skill's command", expander.expand(&skill, &arguments)).await;
            JobEvent::of_call(id, CallEvent::Expanded { skill, text })
        });
        Ok(None)
    }

    /// Gives the agent the skill's text, or starts a subagent with it if the skill asks for one.
    pub fn skill_expanded(&mut self, index: usize, id: &str, skill: Arc<Skill>, text: String) {
        if skill.fork {
            let done =
                self.spawn_skill(index, Some(id), skill, text).map(|child| self.await_or_announce(index, id, child));
            return self.finish_agent_tool(index, id, Origin::Tool, done);
        }
        let origin = Origin::Skill { name: Some(skill.name.clone()) };
        self.workers[index].run.skills.push(skill);
        self.finish_agent_tool(index, id, origin, Ok(Some(text)));
    }
}
