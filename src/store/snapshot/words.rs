//! The strings (*words*) that stand for the variants of `host`'s enums in a snapshot.
//!
//! A *snapshot* is the state of a host, saved to a JSON file, and a *fact* is one value in it that
//! is read, or fails, as a whole. Released files must keep opening, so add words and change none. A
//! word that this unitscope does not know fails only the fact that holds it, and the rest still
//! loads.

use super::convert::{LoadError, StoredForm};
use crate::host::{self, ReadError};

/// Stores each listed enum of `host` as a `String`.
///
/// `Name { "word" Variant, }` stores `host::Name::Variant` as `"word"`. A final `..Other` names the
/// variant that holds any unlisted word as it is. Without such a variant, loading an unlisted word
/// gives [`LoadError::UnknownWord`]. Every variant must be listed, or the code does not compile.
macro_rules! words {
    ($($type:ident { $($word:literal $variant:ident,)* $(..$other:ident)? })*) => {
        $(impl StoredForm<host::$type> for String {
            fn store(value: &host::$type) -> Self {
                match value {
                    $(host::$type::$variant => $word.into(),)*
                    $(host::$type::$other(word) => word.as_str().into(),)?
                }
            }

            fn load(self) -> Result<host::$type, LoadError> {
                let variant = match self.as_str() {
                    $($word => Some(host::$type::$variant),)*
                    // This arm gives `None`, unless the enum has a variant for unlisted words.
                    _ => None $(.or(Some(host::$type::$other(self.as_str().into()))))?,
                };
                variant.ok_or_else(|| LoadError::UnknownWord(self.into()))
            }
        })*

        /// Every word of every enum.
        #[cfg(test)]
        const WORDS: &[&str] = &[$($($word,)*)*];
    };
}

words! {
    LossOccasion {
        "job" Job,
        "crash" Crash,
        "shutdown" Shutdown,
    }
    SearchKind {
        "newest-file" NewestFile,
        "pattern-match" PatternMatch,
        "missing-library" MissingLibrary,
        "missing-library-of-executor" MissingLibraryOfExecutor,
        "daemon-of-script" DaemonOfScript,
    }
    CgroupLayout {
        "v2" Unified,
        "hybrid" Hybrid,
        "v1" Legacy,
        "none" Absent,
    }
    LoadState {
        "stub" Stub,
        "loaded" Loaded,
        "not-found" NotFound,
        "bad-setting" BadSetting,
        "error" Error,
        "merged" Merged,
        "masked" Masked,
    }
    ActiveState {
        "active" Active,
        "reloading" Reloading,
        "inactive" Inactive,
        "failed" Failed,
        "activating" Activating,
        "deactivating" Deactivating,
    }
    SubState {
        "dead" Dead,
        "running" Running,
        "exited" Exited,
        "failed" Failed,
        "auto-restart" AutoRestart,
        "auto-restart-queued" AutoRestartQueued,
        "elapsed" Elapsed,
        ..Other
    }
    ServiceType {
        "simple" Simple,
        "exec" Exec,
        "forking" Forking,
        "oneshot" Oneshot,
        "dbus" Dbus,
        "notify" Notify,
        "notify-reload" NotifyReload,
        "idle" Idle,
    }
    Restart {
        "no" No,
        "on-success" OnSuccess,
        "on-failure" OnFailure,
        "on-abnormal" OnAbnormal,
        "on-watchdog" OnWatchdog,
        "on-abort" OnAbort,
        "always" Always,
    }
    ServiceResult {
        "success" Success,
        "resources" Resources,
        "protocol" Protocol,
        "timeout" Timeout,
        "exit-code" ExitCode,
        "signal" Signal,
        "core-dump" CoreDump,
        "watchdog" Watchdog,
        "oom-kill" OomKill,
        "exec-condition" ExecCondition,
        "start-limit-hit" StartLimitHit,
        "start-limit" StartLimit,
        ..Other
    }
    KillMode {
        "control-group" ControlGroup,
        "mixed" Mixed,
        "process" Process,
        "none" None,
    }
    TimeoutMode {
        "terminate" Terminate,
        "abort" Abort,
        "kill" Kill,
    }
    Preserve {
        "no" No,
        "yes" Yes,
        "restart" Restart,
    }
    JobMode {
        "replace" Replace,
        "isolate" Isolate,
        "flush" Flush,
        "ignore-requirements" IgnoreRequirements,
    }
    Edge {
        "Requires" Requires,
        "Requisite" Requisite,
        "Wants" Wants,
        "BindsTo" BindsTo,
        "Upholds" Upholds,
        "Conflicts" Conflicts,
        "ConflictedBy" ConflictedBy,
        "RequiredBy" RequiredBy,
        "RequisiteOf" RequisiteOf,
        "BoundBy" BoundBy,
        "ConsistsOf" ConsistsOf,
        "WantedBy" WantedBy,
        "UpheldBy" UpheldBy,
        "PropagatesStopTo" PropagatesStopTo,
        "After" After,
        "TriggeredBy" TriggeredBy,
        "OnFailure" OnFailure,
        "OnSuccess" OnSuccess,
        "PartOf" PartOf,
        "StopPropagatedFrom" StopPropagatedFrom,
    }
    JobType {
        "start" Start,
        "stop" Stop,
        "restart" Restart,
        ..Other
    }
    LineFlaw {
        "wrong-section" WrongSection,
        "no-section" NoSection,
        "spelling" Spelling,
        "no-equals-sign" NoEqualsSign,
        "bad-value" BadValue,
        "unknown-key" UnknownKey,
        "bad-header" BadHeader,
        "not-utf8" NotUtf8,
        "utf16" Utf16,
        "binary" Binary,
    }
    ProcessKind {
        "alive" Alive,
        "zombie" Zombie,
        "kernel-thread" KernelThread,
    }
    Waiting {
        "for-signal" ForSignal,
        "for-pipe" ForPipe,
        "otherwise" Otherwise,
    }
}

// The reason why a fact could not be read is stored as a sentence. These sentences stand for the
// variants of `ReadError`, so they are words of the format too.
const BLOCKED: &str = "reading it blocks";
const HIDDEN: &str = "/proc hides it (hidepid)";
const DENIED: &str = "permission denied";
const UNSUPPORTED: &str = "unitscope cannot evaluate it";
/// The text before the file's name, between the file's and the service's, and after the service's.
const NOT_LOCAL: [&str; 3] = ["it is not in /etc/", ", and ", " may know it"];

impl StoredForm<ReadError> for String {
    fn store(error: &ReadError) -> Self {
        match error {
            ReadError::Blocked => BLOCKED.into(),
            ReadError::Hidden => HIDDEN.into(),
            ReadError::Denied => DENIED.into(),
            ReadError::Unsupported => UNSUPPORTED.into(),
            ReadError::NotLocal { file, service } => {
                let [before, between, after] = NOT_LOCAL;
                format!("{before}{file}{between}{service}{after}")
            }
            ReadError::Other(reason) => reason.to_string(),
        }
    }

    fn load(self) -> Result<ReadError, LoadError> {
        Ok(match self.as_str() {
            BLOCKED => ReadError::Blocked,
            HIDDEN => ReadError::Hidden,
            DENIED => ReadError::Denied,
            UNSUPPORTED => ReadError::Unsupported,
            sentence => parse_not_local(sentence).unwrap_or_else(|| sentence.into()),
        })
    }
}

/// Reads a sentence such as "it is not in /etc/passwd, and sss may know it".
fn parse_not_local(sentence: &str) -> Option<ReadError> {
    let [before, between, after] = NOT_LOCAL;
    let (file, service) =
        sentence.strip_prefix(before)?.strip_suffix(after)?.split_once(between)?;
    Some(ReadError::NotLocal { file: file.into(), service: service.into() })
}

/// Stores an `Option` of each listed enum as a `String`, with the empty word for `None`. Such a
/// value is `None` where systemd's property does not apply to the unit.
macro_rules! empty_for_none {
    ($($type:ident),*) => {$(
        impl StoredForm<Option<host::$type>> for String {
            fn store(value: &Option<host::$type>) -> Self {
                value.as_ref().map(StoredForm::store).unwrap_or_default()
            }

            fn load(self) -> Result<Option<host::$type>, LoadError> {
                if self.is_empty() {
                    return Ok(None);
                }
                StoredForm::<host::$type>::load(self).map(Some)
            }
        }
    )*};
}
empty_for_none!(ServiceType, ServiceResult, Preserve);

#[cfg(test)]
mod tests {
    #[test]
    fn each_word_is_in_a_fixture() {
        // A snapshot has only one cgroup layout, so no single fixture can hold every word.
        let fixtures =
            ["v1-every-field", "v1", "239", "reach", "incidents", "losses", "containers"]
                .map(|name| {
                    std::fs::read_to_string(format!("tests/fixtures/{name}.snapshot")).unwrap()
                })
                .concat();
        for word in super::WORDS {
            assert!(fixtures.contains(&format!("\"{word}\"")), "{word}");
        }
    }
}
