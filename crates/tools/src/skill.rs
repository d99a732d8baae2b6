//! `skill`.

use coppice_context::{Kind, Pin};
use coppice_workspace::instructions::Skills;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Output, output::Attempt};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LoadSkill {
    name: String,
}

pub fn load(skills: &Skills, LoadSkill { name }: LoadSkill) -> Attempt {
    let Some(skill) = skills.0.get(&name) else {
        let known = skills.0.keys().cloned().collect::<Vec<_>>().join(", ");
        return Err(format!("There is no skill `{name}`. The skills are: {known}.").into());
    };
    let mut output = Output::new(Kind::Read, format!("[its files are in {}]\n{}", skill.folder, skill.text));
    output.info.pin = Some(Pin::Kept);
    Ok(output)
}
