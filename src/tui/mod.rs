pub fn run(_: crate::source::Source, _: Option<(crate::host::Manager,String)>, _: bool) -> Result<(), crate::analysis::Refusal> {Ok(())}
