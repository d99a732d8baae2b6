//! From the blocks of a client's prompt to a message with attachments.

use std::{io::Write, path::PathBuf};

use agent_client_protocol::{Error, v1::schema::*};
use base64::prelude::*;
use coppice_workspace::{Source, Workspace};
use tempfile::NamedTempFile;

use super::invalid;

#[derive(Default)]
pub struct Prompt {
    /// What the user typed, with a name where they mentioned a file.
    pub text: String,
    /// The texts that the client has embedded, to follow it.
    pub context: String,
    pub attachments: Vec<String>,
    /// Pasted pictures, which must last until they are read.
    pub pictures: Vec<NamedTempFile>,
}

impl Prompt {
    pub fn read(blocks: Vec<ContentBlock>, workspace: &Workspace) -> Result<Self, Error> {
        let mut prompt = Self::default();
        let mut follows_text = false;
        for block in blocks {
            let is_text = matches!(block, ContentBlock::Text(_));
            if is_text && follows_text {
                prompt.text.push('\n');
            }
            follows_text = is_text;
            match block {
                ContentBlock::Text(text) => prompt.text += &text.text,
                ContentBlock::Image(image) => prompt.add_picture(&image.data)?,
                ContentBlock::ResourceLink(link) => prompt.add_link(&link.uri, workspace),
                ContentBlock::Resource(embedded) => {
                    prompt.add_resource(embedded.resource, workspace)?
                }
                _ => {
                    return Err(invalid(
                        "a prompt can hold text, images and files, and no audio",
                    ));
                }
            }
        }
        prompt.text = prompt.text.trim().into();
        if prompt.text.is_empty() {
            return Err(invalid("the prompt is empty"));
        }
        Ok(prompt)
    }

    fn mention(&mut self, name: &str) {
        if !self.text.ends_with(char::is_whitespace) {
            self.text.push(' ');
        }
        self.text += name;
        self.text.push(' ');
    }

    fn add_link(&mut self, uri: &str, workspace: &Workspace) {
        let (name, path) = named(uri, workspace);
        self.mention(&name);
        let has_lines = name.contains("#L");
        self.attachments.extend(path.map(|path| {
            if has_lines {
                name
            } else {
                workspace.name(&path)
            }
        }));
    }

    fn add_resource(
        &mut self,
        resource: EmbeddedResourceResource,
        workspace: &Workspace,
    ) -> Result<(), Error> {
        match resource {
            EmbeddedResourceResource::TextResourceContents(resource) => {
                let (name, path) = named(&resource.uri, workspace);
                let text = workspace
                    .secrets
                    .mask(resource.text, Source::File(&path.unwrap_or_default()));
                self.context += &format!("\n\n<file name={name:?}>\n{}\n</file>", text.trim_end());
                self.mention(&name);
            }
            EmbeddedResourceResource::BlobResourceContents(resource) => {
                if resource
                    .mime_type
                    .is_some_and(|it| it.starts_with("image/"))
                {
                    self.add_picture(&resource.blob)?;
                } else {
                    self.add_link(&resource.uri, workspace);
                }
            }
            _ => return Err(invalid("an embedded resource must be text or a blob")),
        }
        Ok(())
    }

    fn add_picture(&mut self, base64: &str) -> Result<(), Error> {
        let bytes = BASE64_STANDARD
            .decode(base64)
            .map_err(|error| invalid(format!("an image is not in base64: {error}")))?;
        let mut file =
            NamedTempFile::with_prefix("picture-").map_err(Error::into_internal_error)?;
        file.write_all(&bytes).map_err(Error::into_internal_error)?;
        self.attachments.push(file.path().to_string_lossy().into());
        self.pictures.push(file);
        self.mention("[picture]");
        Ok(())
    }
}

/// What the model is to call a resource, and its real path if it is a file.
fn named(uri: &str, workspace: &Workspace) -> (String, Option<PathBuf>) {
    let url = url::Url::parse(uri)
        .ok()
        .filter(|url| url.scheme() == "file");
    let Some((path, url)) = url.and_then(|url| Some((url.to_file_path().ok()?, url))) else {
        return (uri.into(), None);
    };
    let path = path.canonicalize().unwrap_or(path);
    // Editors name a selection's lines there.
    let lines = url
        .fragment()
        .map(|lines| format!("#{lines}"))
        .unwrap_or_default();
    (workspace.name(&path) + &lines, Some(path))
}
