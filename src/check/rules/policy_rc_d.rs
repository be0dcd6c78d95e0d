//! The `policy-rc-d` rule: Debian's `/usr/sbin/policy-rc.d` keeps packages from starting their
//! services.

use crate::output::finding::{Code, Finding, Severity};
use crate::output::fixes::as_root;
use crate::query::Inquiry;

pub const POLICY_RC_D: Code = Code {
    rank: 340,
    name: "policy-rc-d",
    label: None,
    severity: Severity::Warning,
    documentation: "The script `/usr/sbin/policy-rc.d` can exit with status 101, which keeps \
        packages from starting or restarting their services. Move the file away if an image build \
        or an upgrade left it behind. unitscope only reads the script, and never runs it.",
};

/// Returns a finding if the script exists and can forbid a start.
pub(super) fn check(inquiry: &Inquiry) -> Option<Finding> {
    if !inquiry.policy_forbids_starts()? {
        return None;
    }
    let message = "/usr/sbin/policy-rc.d keeps packages from starting or restarting services.";
    let finding = Finding::about_host(POLICY_RC_D, message.to_owned())
        .details(["The script can exit with status 101, so an upgrade leaves the old code running, or \
 the service stopped.", "Image builds and upgrade scripts create it, and leave it behind when they are cut off."])
        .fix_command(as_root(
            inquiry.host,
            "mv /usr/sbin/policy-rc.d",
            ["/usr/sbin/policy-rc.d.off"],
        ));
    Some(finding)
}
