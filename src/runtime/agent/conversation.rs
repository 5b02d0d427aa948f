//! The start of a conversation, and what is appended when the files behind that start change.
//!
//! Whatever differs between siblings comes last, so that they share a cached prefix.

use std::{collections::HashSet, sync::Arc};

use super::toolset::tool_name;
use crate::{
    common::now,
    config::{self, InstructionFile},
    protocol::Change,
    runtime::{
        MAIN,
        context::{
            initial::{WorkspaceInfo, instruction_block},
            prepare::Prepared,
            report::notice,
        },
        supervisor::{Supervisor, jobs::SupervisorMessage},
    },
    session::{
        Agent, AgentProfile, Base, Beginning, Block, Cause, Conversation, Entry, Event, Header, Message, Mode, Origin,
    },
};

const ROSTER_NAMES: usize = 50;
const MAIN_PROMPT: &str = include_str!("../../../assets/prompts/main.md");
const SUBAGENT: &str = include_str!("../../../assets/prompts/subagent.md");
const SAFETY: &str = include_str!("../../../assets/prompts/safety.md");
const DELEGATION: &str = include_str!("../../../assets/prompts/delegation.md");
const TEAMMATE: &str = include_str!("../../../assets/prompts/teammate.md");
const TEAM_LEAD: &str = include_str!("../../../assets/prompts/team-lead.md");
const PLAN_MODE_ON: &str = include_str!("../../../assets/prompts/plan-mode.md");
const PLAN_MODE_OFF: &str = "Plan mode is off: you may change things.";

impl Supervisor {
    /// Starts a new conversation in an agent's transcript.
    pub fn begin(&mut self, index: usize, beginning: Beginning) {
        let worker = &mut self.workers[index];
        worker.conversation = Some(Conversation::begin(worker.conversations, &beginning));
        worker.conversations += 1;
        self.log.append_entry(index, Entry::Begin(Arc::new(beginning)));
        self.record_tools(index);
    }

    /// Records the tools that the agent's conversation offers, unless its profile already lists them.
    pub fn record_tools(&mut self, index: usize) {
        let offered = self.workers[index].conversation.iter().flat_map(|conversation| conversation.header.tools.iter());
        let tools: Vec<_> = offered.map(|tool| tool_name(tool).to_owned()).collect();
        let profile = &self.log.agent(index).profile;
        if *profile.tools != tools {
            self.record_event(index, Event::Equipped(AgentProfile { tools: tools.into(), ..profile.clone() }));
        }
    }

    /// Starts a conversation with no history. Fails if none of the tools that the agent's file lists is available.
    pub fn begin_afresh(&mut self, index: usize, prepared: &Prepared) -> Result<(), String> {
        let header = self.header(index);
        let listed = self.workers[index].definition.as_ref().and_then(|agent| agent.tools.as_ref());
        if let Some(listed) = listed.filter(|listed| !listed.is_empty() && header.tools.is_empty()) {
            return Err(format!("none of its tools is available here: {}", listed.join(", ")));
        }
        let blocks = self.opening_blocks(index, &header, prepared);
        let header = self.openings.share_header(header);
        let cause = if self.workers[index].conversations == 0 { Cause::Start } else { Cause::Clear };
        self.begin(index, Beginning { cause, header, base: None, inherited: Vec::new() });

        let message = self.openings.share_message(blocks);
        self.append(index, message);
        if let Some(brief) = self.workers[index].brief.take() {
            let others = self.team_notice(index).or_else(|| self.named_agents(index));
            let blocks = [Block::text(Origin::Brief, brief)].into_iter().chain(others).collect();
            self.append(index, Message::user(now(), blocks));
            self.workers[index].run.needs_reply = true;
        } else if let Some(team) = self.team_notice(index) {
            self.queue_mail(index, team, false);
        }
        Ok(())
    }

    /// Gives the main conversation the MCP tools that have come since it began, and the system prompt of this process's
    /// flags. A changed header makes the cache miss once, so it is renewed only with a prompt, and no tool is taken away.
    pub fn renew_header(&mut self) {
        let Some(old) = self.workers[MAIN].conversation.clone() else { return };
        let fresh = self.header(MAIN);
        let mut header = Header::clone(&old.header);
        let is_known = |name: &str| old.header.tools.iter().any(|tool| tool.name() == name);
        header
            .tools
            .extend(fresh.tools.into_iter().filter(|tool| tool.name().starts_with("mcp__") && !is_known(tool.name())));
        let options = self.config.options();
        if options.system_prompt.is_some() || options.append_system_prompt.is_some() {
            header.system = fresh.system;
        }
        if header != *old.header {
            let agent = self.log.agent(MAIN).id.clone();
            let base = Some(Base { agent, conversation: old.number, length: old.messages.len() });
            self.begin(MAIN, Beginning { cause: Cause::Renewal, header: header.into(), base, inherited: old.messages });
        }
    }

    /// Starts to read what the main conversation would begin with, for `/context` before the first prompt.
    pub fn preview_opening(&self) {
        if self.workers[MAIN].conversation.is_some() {
            return;
        }
        let loaded = self.config.loaded().clone();
        let memory = self.memory_source(MAIN);
        self.spawn_blocking(move || {
            let instructions = config::instructions(&loaded.environment, &loaded.config, &loaded.environment.cwd);
            SupervisorMessage::OpeningRead(Box::new(Prepared {
                workspace: Some(Arc::new(WorkspaceInfo { instructions, git_status: None })),
                memory: memory.and_then(|source| source.read(&loaded)),
                ..Prepared::default()
            }))
        });
    }

    /// Sends the screen what the main conversation would begin with.
    pub fn send_opening(&self, prepared: &Prepared) {
        if self.workers[MAIN].conversation.is_some() {
            return;
        }

        let header = Arc::new(self.header(MAIN));
        let messages = vec![Message::user(now(), self.opening_blocks(MAIN, &header, prepared)).into()];
        self.log.send_change(Change::Opening(Conversation {
            number: self.workers[MAIN].conversations,
            header,
            messages,
        }));
    }

    fn header(&self, index: usize) -> Header {
        let tools = self.tools(index);
        Header { system: self.system_prompt(index, tools.iter().any(|tool| tool.name() == "Agent")), tools }
    }

    fn opening_blocks(&self, index: usize, header: &Header, prepared: &Prepared) -> Vec<Block> {
        let mut blocks = self.changeable_blocks(index, header, prepared);
        blocks.extend(prepared.skills.iter().cloned());
        blocks.extend(prepared.memory.as_ref().map(|memory| {
            let folder = memory.folder.display();
            let kept = memory.text.trim();
            let is_own = self.workers[index].run.memory_folder.is_some();
            let upkeep =
                if is_own { "Keep what will help next time in MEMORY.md there: short and current." } else { "" };
            let text = format!("Your memory from earlier runs is in {folder}. {upkeep}\n{kept}");
            Block::text(Origin::Memory { path: format!("{folder}/MEMORY.md") }, text)
        }));
        blocks.push(Block::text(Origin::System, self.facts(index, prepared)));
        blocks
    }

    fn system_prompt(&self, index: usize, delegates: bool) -> Vec<Block> {
        let own = self.workers[index].definition.as_ref().map(|agent| agent.whole_prompt());
        let own = own.as_deref();
        let options = self.config.options();
        let role = if self.is_teammate(index) { TEAMMATE } else { SUBAGENT };
        let delegation = if delegates { DELEGATION } else { "" };
        let leading = if delegates && self.has_team() { TEAM_LEAD } else { "" };
        let appended = options.append_system_prompt.as_deref().unwrap_or_default();
        let parts = match (&options.system_prompt, own) {
            _ if index != MAIN => vec![own.unwrap_or(MAIN_PROMPT), role, SAFETY, delegation],
            (Some(whole), _) => vec![whole.as_str(), leading, appended],
            (None, Some(own)) => vec![own, delegation, leading, appended],
            (None, None) => vec![MAIN_PROMPT, SAFETY, delegation, leading, appended],
        };
        let parts: Vec<_> = parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect();
        if parts.is_empty() { Vec::new() } else { vec![Block::text(Origin::System, parts.join("\n\n"))] }
    }

    fn facts(&self, index: usize, prepared: &Prepared) -> String {
        let cwd = self.home_folder(index);
        let today = jiff::ZonedDateTime::now().date();
        let mut text = format!("Working folder: {}\nSystem: {}\nDate: {today}", cwd.display(), std::env::consts::OS);
        if let Some(worktree) = &self.log.agent(index).worktree {
            text += &format!(
                "\nThis is your own git worktree, made from {}. Leave the main checkout alone.",
                worktree.base
            );
        }
        let status = prepared.workspace.as_ref().and_then(|workspace| workspace.git_status.as_ref());
        text.extend(status.map(|status| format!("\ngit status at the start:\n{status}")));
        text
    }

    fn named_agents(&self, index: usize) -> Option<Block> {
        self.log.agent(index).profile.tools.iter().find(|tool| *tool == "SendMessage")?;
        let can_be_reached = |agent: &&Agent| agent.index != index && (agent.is_at_work() || !agent.spawn.one_shot);
        let mut names = HashSet::new();
        // When two agents were given one name, the name addresses the later one.
        let entries = self.log.session().agents.iter().rev().filter(can_be_reached).filter_map(|agent| {
            let name = agent.spawn.name.as_ref().filter(|name| names.insert(*name))?;
            Some(format!("{name} ({}{})", agent.label(), if agent.status.is_end() { ", ended" } else { "" }))
        });
        let named: Vec<_> = entries.take(ROSTER_NAMES).collect();
        if named.is_empty() {
            return None;
        }
        Some(notice(&format!("SendMessage can reach main, and: {}.", named.join(", "))))
    }

    /// The parts of the first message that come from files and servers: agent types, skills and instructions.
    fn changeable_blocks(&self, index: usize, header: &Header, prepared: &Prepared) -> Vec<Block> {
        let has = |name: &str| header.tools.iter().any(|tool| tool.name() == name);
        let mut blocks = Vec::new();
        if has("Agent") {
            let lines = self.spawnable(index).map(|agent| {
                format!("\n- {}: {}", agent.name, agent.description.split_whitespace().collect::<Vec<_>>().join(" "))
            });
            blocks.push(Block::text(Origin::Roster, format!("Agent types:{}", lines.collect::<String>())));
        }
        let skills = config::skill_listing(self.config.files());
        if has("Skill") && !skills.is_empty() {
            blocks.push(Block::text(Origin::Skill { name: None }, format!("Skills:\n{}", skills.trim_end())));
        }
        let omits = index != MAIN && self.workers[index].definition.as_ref().is_some_and(|agent| agent.omit_claude_md);
        let files = prepared.workspace.iter().flat_map(|workspace| &workspace.instructions);
        blocks.extend(files.filter(|file| file.managed || !omits).map(instruction_block));
        let servers = self.workers[index].run.servers.iter().chain(&self.session_services.servers);
        for (server, text) in servers.flat_map(|servers| servers.instructions(&header.tools)) {
            let path = format!("the MCP server {server}");
            blocks.push(Block::text(
                Origin::Memory { path },
                format!("The MCP server {server} says of its tools:\n{text}"),
            ));
        }
        blocks
    }

    /// The blocks of an agent's conversation and inbox.
    fn known_blocks(&self, index: usize) -> impl DoubleEndedIterator<Item = &Block> {
        let worker = &self.workers[index];
        let messages = worker.conversation.iter().flat_map(|conversation| &conversation.messages);
        messages.flat_map(|message| &message.blocks).chain(worker.inbox.iter().map(|mail| &mail.block))
    }

    /// Tells the agent what has changed in the files: a changed CLAUDE.md whole, and a list's new lines.
    pub fn add_changed_context(&mut self, index: usize, prepared: &Prepared) {
        let (Some(conversation), Some(_)) = (&self.workers[index].conversation, &prepared.workspace) else { return };
        for block in self.changeable_blocks(index, &conversation.header, prepared) {
            let mut known = self.known_blocks(index).filter(|known| known.origin == block.origin);
            if matches!(block.origin, Origin::Memory { .. }) {
                if known.next_back() != Some(&block) {
                    drop(known);
                    self.queue_mail(index, block, false);
                }
                continue;
            }
            let known: HashSet<_> = known.filter_map(|known| known.content.as_text()).flat_map(str::lines).collect();
            let mut lines = block.content.as_text().unwrap_or_default().lines();
            let heading = lines.next().unwrap_or_default();
            let new: Vec<_> = lines.filter(|line| !known.contains(line)).collect();
            if !new.is_empty() {
                let text = format!("New or changed. {heading}\n{}", new.join("\n"));
                self.queue_mail(index, Block::text(block.origin, text), false);
            }
        }
    }

    /// Gives the agent the instructions that apply to a file it has touched, unless it already has them.
    pub fn add_instructions(&mut self, index: usize, files: Vec<InstructionFile>) {
        for block in files.iter().map(instruction_block) {
            if !self.known_blocks(index).any(|known| known.origin == block.origin) {
                self.queue_mail(index, block, false);
            }
        }
    }

    /// Tells the agent that plan mode is on or off, if its conversation says otherwise.
    pub fn announce_plan_mode(&mut self, index: usize) {
        let plans = self.mode(index) == Mode::Plan;
        if self.workers[index].run.announced_plan_mode.replace(plans) == Some(plans) {
            return;
        }
        let on = notice(PLAN_MODE_ON);
        let off = notice(PLAN_MODE_OFF);
        let believes = self.known_blocks(index).rfind(|block| **block == on || **block == off) == Some(&on);
        if believes != plans {
            self.queue_mail(index, if plans { on } else { off }, false);
        }
    }
}
