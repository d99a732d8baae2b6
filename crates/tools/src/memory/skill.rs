//! `skill`.

use coppice_context::{Kind, Pin};
use coppice_workspace::instructions::Skills;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Effects, Output, Tool, ToolContext, description, output::Attempt};

pub struct LoadSkill(pub Skills);

impl Tool for LoadSkill {
    type Arguments = SkillArguments;

    const NAME: &'static str = "skill";
    const DESCRIPTION: &'static str = description!("skill");
    const EFFECTS: Effects = Effects::Reads;
    const RULE_NAME: &'static str = "Skill";

    async fn run(&self, arguments: SkillArguments, _: &ToolContext) -> Attempt {
        load(&self.0, arguments)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SkillArguments {
    name: String,
}

fn load(skills: &Skills, SkillArguments { name }: SkillArguments) -> Attempt {
    let Some(skill) = skills.0.get(&name) else {
        let known = skills.0.keys().cloned().collect::<Vec<_>>().join(", ");
        return Err(format!("There is no skill `{name}`. The skills are: {known}.").into());
    };
    let mut output = Output::new(
        Kind::Read,
        format!("[its files are in {}]\n{}", skill.folder, skill.text),
    );
    output.info.pin = Some(Pin::Kept);
    Ok(output)
}
