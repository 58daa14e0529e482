//! The programs that a config wants loaded. A rule's is loaded even if the rule's interfaces are yet to come.

use super::{Observed, Plan};
use crate::config::Config;
use crate::finding::{Finding, Severity};
use crate::model::{ObjectProgram, Reason};

#[derive(Clone, Debug)]
pub struct WantedProgram {
    /// Its position in the config.
    pub rule: usize,
    pub program: ObjectProgram,
    /// How much it matters if it cannot be loaded.
    pub severity: Severity,
}

impl Plan {
    pub(super) fn add_programs(&mut self, config: &Config, observed: &Observed) {
        for (&position, found) in &observed.objects {
            let Some(rule) = config.interfaces.get(position) else { continue };
            let (severity, mark) =
                (Severity::of_failure(rule.is_required()), rule.program.as_ref().and_then(|it| it.mark));
            let refuse = |plan: &mut Self, finding: Finding| {
                plan.report(Reason::ProgramMissing, finding.graded(severity).at(&config.file, mark.or(rule.mark)))
            };
            match found {
                Ok(program) => {
                    let mut earlier = self.programs.iter().map(|wanted| &wanted.program);
                    if let Some(other) =
                        earlier.find(|other| other.name == program.name && other.sha256 != program.sha256)
                    {
                        let message =
                            format!("{} and {} both have a program named {}", other.path, program.path, other.name);
                        refuse(
                            self,
                            Finding::error(message, "rename one: its maps are pinned under the program's name"),
                        );
                    }
                    self.programs.push(WantedProgram { rule: position, program: program.clone(), severity });
                }
                Err(finding) => refuse(self, finding.clone()),
            }
        }
    }
}
