//! The words of format version 1, each beside the variant that it stands for. Add words, and change none.

use super::convert::{LoadError, Stores};
use crate::host::{self, ReadError};

/// The variant after `..` holds any word that is not listed.
macro_rules! words {
    ($($type:ident { $($word:literal $variant:ident,)* $(..$other:ident)? })*) => {
        $(impl Stores<host::$type> for String {
            fn store(value: &host::$type) -> Self {
                match value {
                    $(host::$type::$variant => $word.into(),)*
                    $(host::$type::$other(word) => word.keyword().into(),)?
                }
            }

            fn load(self) -> Result<host::$type, LoadError> {
                let found = match self.as_str() {
                    $($word => Some(host::$type::$variant),)*
                    _ => None $(.or(Some(host::$type::$other(self.as_str().into()))))?,
                };
                found.ok_or_else(|| LoadError::NewWord(self.into()))
            }
        })*

        #[cfg(test)]
        const WORDS: &[&str] = &[$($($word,)*)*];
    };
}

words! {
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
        "ignore-requirements" Alone,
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

const BLOCKED: &str = "reading it blocks";
const HIDDEN: &str = "/proc hides it (hidepid)";
const DENIED: &str = "permission denied";
const UNSUPPORTED: &str = "unitscope cannot evaluate it";
const NOT_LOCAL: [&str; 3] = ["it is not in /etc/", ", and ", " may know it"];

/// A failure is stored as a sentence, and these sentences are words of the format too.
impl Stores<ReadError> for String {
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
            ReadError::Other(why) => why.to_string(),
        }
    }

    fn load(self) -> Result<ReadError, LoadError> {
        Ok(match self.as_str() {
            BLOCKED => ReadError::Blocked,
            HIDDEN => ReadError::Hidden,
            DENIED => ReadError::Denied,
            UNSUPPORTED => ReadError::Unsupported,
            other => not_local(other).unwrap_or_else(|| other.into()),
        })
    }
}

fn not_local(sentence: &str) -> Option<ReadError> {
    let [before, between, after] = NOT_LOCAL;
    let (file, service) =
        sentence.strip_prefix(before)?.strip_suffix(after)?.split_once(between)?;
    Some(ReadError::NotLocal { file: file.into(), service: service.into() })
}

/// Where the property does not apply, the word is empty.
macro_rules! empty_for_none {
    ($($type:ident),*) => {$(
        impl Stores<Option<host::$type>> for String {
            fn store(value: &Option<host::$type>) -> Self {
                value.as_ref().map(Stores::store).unwrap_or_default()
            }

            fn load(self) -> Result<Option<host::$type>, LoadError> {
                (!self.is_empty()).then(|| Stores::<host::$type>::load(self)).transpose()
            }
        }
    )*};
}
empty_for_none!(ServiceType, ServiceResult, Preserve);

#[cfg(test)]
mod tests {
    #[test]
    fn each_word_is_in_a_fixture() {
        // A file has only one cgroup layout, so it takes several.
        let fixtures = ["v1-every-field", "v1", "239", "reach", "incidents"]
            .map(|name| std::fs::read_to_string(format!("tests/fixtures/{name}.snapshot")).unwrap())
            .concat();
        for word in super::WORDS {
            assert!(fixtures.contains(&format!("\"{word}\"")), "{word}");
        }
    }
}
