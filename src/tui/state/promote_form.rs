//! The form in which the operator types the options of `promote`, such as the service's name and
//! its command.

use crate::actions::plan::Request;
use crate::actions::promote::options::PromoteOptions;
use crate::query::targets::Target;
use crate::query::{ErrorCode, Refusal};
use crate::text::{Text, words};

/// The labels of the fields, from top to bottom.
pub const LABELS: [&str; 4] = ["Name", "Command", "Directory", "User"];
const NAME: usize = 0;
const COMMAND: usize = 1;
const DIRECTORY: usize = 2;
const USER: usize = 3;

/// The options of a promotion while they are being typed.
pub struct PromoteForm {
    target: Target,
    restart: bool,
    /// The text of each field in [`LABELS`]. An empty field leaves the choice to unitscope.
    pub fields: [String; 4],
    /// The index of the field that is being typed.
    pub selected: usize,
    /// The sentences that say what was wrong with the last values.
    pub problems: Vec<String>,
}

impl PromoteForm {
    /// Returns the form with the options of a request, or `None` unless that is for a promotion.
    pub fn for_request(request: &Request) -> Option<Self> {
        let Request::Promote { target, options } = request else { return None };
        let fields = [
            options.name.clone().unwrap_or_default(),
            words::shell_line(&options.command),
            options.directory.as_ref().map(Text::to_unicode).unwrap_or_default(),
            options.user.clone().unwrap_or_default(),
        ];
        Some(Self {
            target: *target,
            restart: options.restart,
            fields,
            selected: NAME,
            problems: Vec::new(),
        })
    }

    /// Returns the form for a promotion that was refused, or `None` if no field can mend that.
    pub fn after_refusal(request: &Request, refusal: &Refusal) -> Option<Self> {
        refusal.corrected_command.as_ref()?;
        let selected = match refusal.code {
            ErrorCode::BadName | ErrorCode::NameTaken => NAME,
            ErrorCode::CommandLost | ErrorCode::Usage => COMMAND,
            ErrorCode::CannotStart => DIRECTORY,
            ErrorCode::DroppedRoot | ErrorCode::UnknownUser => USER,
            _ => return None,
        };
        Some(Self { selected, problems: refusal.reasons.clone(), ..Self::for_request(request)? })
    }

    /// Returns the text of the field that is being typed.
    pub fn selected_field(&mut self) -> &mut String {
        &mut self.fields[self.selected]
    }

    /// Returns the request with the typed options. The error says which text is not valid.
    pub fn request(&self) -> Result<Request, &'static str> {
        let command =
            shlex::split(&self.fields[COMMAND]).ok_or("A quote in the command is not closed.")?;
        let directory = self.value(DIRECTORY).map(Text::from);
        if directory.as_ref().is_some_and(|path| !path.path().is_absolute()) {
            return Err("The directory must begin with a slash.");
        }
        let options = PromoteOptions {
            name: self.value(NAME).map(String::from),
            user: self.value(USER).map(String::from),
            directory,
            restart: self.restart,
            command: command.into_iter().map(Text::from).collect(),
            ..PromoteOptions::default()
        };
        Ok(Request::Promote { target: self.target, options })
    }

    fn value(&self, field: usize) -> Option<&str> {
        Some(self.fields[field].trim()).filter(|text| !text.is_empty())
    }
}
