//! The tools that act on agents and the session, as the model is told of them.

use serde_json::json;

use crate::session::{ModelTable, ToolClass, ToolSpec};

pub const TASK_STATUSES: [&str; 4] = ["pending", "in_progress", "completed", "deleted"];

/// Only the main conversation talks with the user.
pub const FOR_MAIN_ALONE: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

pub fn is_agent_tool(tool: &str) -> bool {
    ToolClass::of(tool) == Some(ToolClass::Session)
}

pub fn specs() -> Vec<ToolSpec> {
    let (text, flag) = (json!({"type": "string"}), json!({"type": "boolean"}));
    let described = |description: &str| json!({"type": "string", "description": description});
    let object =
        |properties, required: &[&str]| json!({"type": "object", "properties": properties, "required": required});
    let list = |items| json!({"type": "array", "items": items});
    let todo = json!({"content": text, "status": {"type": "string", "enum": ["pending", "in_progress", "completed"]}});
    let option = object(json!({"label": text, "description": text}), &["label"]);
    let question = json!({"question": text, "header": text, "options": list(option), "multiSelect": flag});
    let agent = json!({
        "description": described("3-5 word label"),
        "prompt": described("The brief"),
        "subagent_type": described("A listed type (default general-purpose), or fork: a copy of you that has this whole conversation"),
        "model": {"type": "string", "enum": ModelTable::FAMILIES},
        "effort": {"type": "string", "enum": crate::session::EFFORTS},
        "run_in_background": {"type": "boolean", "description": "Default true: the report comes later as a message. False waits for it"},
        "name": described("An address for SendMessage"),
        "isolation": {"type": "string", "enum": ["worktree"], "description": "Work in a temporary git worktree, which by default lacks uncommitted and unpushed work"},
    });
    let task = json!({"subject": text, "description": text, "activeForm": text, "metadata": {"type": "object"}});
    let mut task_update = task.clone();
    task_update["taskId"] = text.clone();
    task_update["status"] = json!({"type": "string", "enum": TASK_STATUSES});
    task_update["owner"] = described("A teammate's name");
    task_update["addBlocks"] = list(text.clone());
    task_update["addBlockedBy"] = list(text.clone());
    vec![
        ToolSpec::new(
            "TodoWrite",
            "Replace the todo list that the user sees. For work of three steps or more; keep it current.",
            object(json!({"todos": list(object(todo, &["content", "status"]))}), &["todos"]),
        ),
        ToolSpec::new("Skill", "Run a listed skill.", object(json!({"skill": text, "args": text}), &["skill"])),
        ToolSpec::new(
            "Agent",
            "Start a subagent with its own context. It sees only your brief and returns only a report, which the user \
             may not have read. Calls in one reply run in parallel.",
            object(agent, &["description", "prompt"]),
        ),
        ToolSpec::new(
            "SendMessage",
            "Steer a working agent, or resume an ended one with its history.",
            object(json!({"to": described("Id, name or main"), "message": text, "summary": text}), &["to", "message"]),
        ),
        ToolSpec::new(
            "TaskStop",
            "Stop an agent or background command of yours.",
            object(json!({"task_id": text}), &["task_id"]),
        ),
        ToolSpec::new(
            "TaskCreate",
            "Add a task to the team's list. Say in the description what done means.",
            object(task, &["subject", "description"]),
        ),
        ToolSpec::new("TaskGet", "Read one task in full.", object(json!({"taskId": text}), &["taskId"])),
        ToolSpec::new("TaskList", "List the team's tasks, with owners and blockers.", object(json!({}), &[])),
        ToolSpec::new(
            "TaskUpdate",
            "Change a task. in_progress claims it, and pending gives it up. A new owner is told.",
            object(task_update, &["taskId"]),
        ),
        ToolSpec::new(
            "AskUserQuestion",
            "Ask the user to decide what you cannot. They may also answer in their own words.",
            object(json!({"questions": list(object(question, &["question", "options"]))}), &["questions"]),
        ),
        ToolSpec::new(
            "ExitPlanMode",
            "In plan mode, ask the user to approve your plan.",
            object(json!({"plan": text}), &["plan"]),
        ),
    ]
}
