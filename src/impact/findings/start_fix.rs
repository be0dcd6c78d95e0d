//! The fix "start the unit" or "restart the unit", which is suggested only where it would work and
//! interrupt no upgrade.

use crate::forecast::comes_back::{ComesBack, Uncertainty, WhyDown};
use crate::forecast::simulate_restart;
use crate::forecast::start::StartDoubt;
use crate::forecast::transaction::JobRejection;
use crate::host::UnitId;
use crate::impact::wording::{job, start};
use crate::output::finding::Finding;
use crate::output::fixes::unitscope_for_unit;
use crate::query::Inquiry;
use crate::query::package_managers::is_package_manager;
use crate::text::Text;

/// Gives the finding the fix `command`, which starts or restarts the unit. If a simulated restart
/// shows that the start would fail, the finding instead gets advice that says why.
pub fn fix_by_starting(
    inquiry: &Inquiry,
    finding: Finding,
    unit: &UnitId,
    command: Vec<Text>,
) -> Finding {
    let mut members = inquiry.host.members(unit).iter().copied();
    if let Some(pid) =
        members.find(|pid| inquiry.ignoring_gaps(|| is_package_manager(inquiry, *pid)))
    {
        return finding.advice(format!(
            "Wait until {} has finished. A restart would cut it off.",
            inquiry.label(pid)
        ));
    }
    // The simulation only improves the fix, so a fact that it cannot read does not make the answer
    // incomplete.
    let cause = match inquiry.ignoring_gaps(|| simulate_restart(inquiry, unit)) {
        // These rejections concern the stop half of a restart, and a stopped unit needs no stop.
        (Some(JobRejection::RefuseManualStop | JobRejection::Frozen), _)
            if !inquiry.is_running(unit) =>
        {
            return finding.fix_command(command);
        }
        (Some(rejection), _) => job::describe_rejection(&rejection),
        (None, ComesBack::No(WhyDown::Fails(obstacle))) => {
            start::describe_obstacle(inquiry.host, &obstacle)
        }
        // systemd would refuse the command, while unitscope resets the start counter first.
        (None, ComesBack::Unknown(Uncertainty::StartMayFail(StartDoubt::StartLimitSpent(_)))) => {
            return finding.fix_command(unitscope_for_unit(inquiry.host, "restart", unit));
        }
        (None, _) => return finding.fix_command(command),
    };
    finding.advice(format!("First fix what would keep {unit} from starting: {cause}."))
}
