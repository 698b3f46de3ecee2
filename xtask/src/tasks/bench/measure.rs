//! Timing two things side by side, and printing the row.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

/// Our figure and the peer's.
pub(super) type Pair = [f64; 2];

pub(super) struct Row<'r> {
    pub(super) work: &'r str,
    pub(super) peer: &'r str,
    /// The highest ratio that meets the target.
    pub(super) target: Option<f64>,
}

impl Row<'_> {
    pub(super) fn seconds(&self, pair: Pair) {
        self.print(pair, |seconds| match seconds {
            1.0.. => format!("{seconds:.2} s"),
            1e-3.. => format!("{:.1} ms", seconds * 1e3),
            1e-6.. => format!("{:.2} µs", seconds * 1e6),
            _ => format!("{:.1} ns", seconds * 1e9),
        });
    }

    pub(super) fn kibibytes(&self, pair: Pair) {
        self.print(pair, |size| format!("{:.0} MiB", size / 1024.0));
    }

    fn print(&self, [ours, peers]: Pair, show: impl Fn(f64) -> String) {
        let ratio = ours / peers;
        let verdict =
            |target| format!("{target}x{}", if ratio <= target { "" } else { ", missed" });
        let target = self.target.map(verdict).unwrap_or_default();
        println!(
            "| {} | {} | {} | {} | {ratio:.2}x | {target} |",
            self.work,
            show(ours),
            self.peer,
            show(peers)
        );
    }
}

/// Commands that are timed together.
pub(super) struct Side {
    commands: Vec<Command>,
    /// The exit code that each must give.
    code: i32,
    /// What runs before them, untimed.
    set_up: Option<Command>,
}

impl Side {
    pub(super) fn passing(commands: impl IntoIterator<Item = Command>) -> Self {
        Self { commands: commands.into_iter().collect(), code: 0, set_up: None }
    }

    pub(super) fn exiting(code: i32, command: Command) -> Self {
        Self { code, ..Self::passing([command]) }
    }

    pub(super) fn after(self, set_up: Command) -> Self {
        Self { set_up: Some(set_up), ..self }
    }
}

/// The median seconds of each side.
///
/// The sides take turns, so that a busy moment hits all. A first round warms the caches.
pub(super) fn race<const N: usize>(rounds: usize, mut sides: [Side; N]) -> Result<[f64; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..=rounds {
        for (Side { commands, code, set_up }, times) in sides.iter_mut().zip(&mut times) {
            set_up.iter_mut().try_for_each(|command| run_quietly(command, 0))?;
            let started = Instant::now();
            commands.iter_mut().try_for_each(|command| run_quietly(command, *code))?;
            times.push(started.elapsed().as_secs_f64());
        }
    }
    Ok(times.map(|mut times| median(&mut times[1..])))
}

/// The pairs that a program measured itself, and printed one to a line.
pub(super) fn printed_pairs(command: &mut Command) -> Result<Vec<Pair>> {
    let pair = |line: &str| serde_json::from_str(line).ok();
    Ok(crate::shell::read(command)?.lines().filter_map(pair).collect())
}

pub(super) fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// What a command used, with all that it started.
pub(super) struct Usage {
    /// Seconds on a processor.
    pub(super) processor: f64,
    /// The most resident memory of any one process, in KiB.
    pub(super) peak: f64,
    pub(super) status: i32,
}

/// Runs a command as a subreaper. GNU time would miss the tracer, which its parent does not wait for.
const USAGE: &str = "
import ctypes, os, resource, subprocess, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
try:
    while os.wait(): pass
except ChildProcessError:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print([used.ru_utime + used.ru_stime, used.ru_maxrss, status])
";

pub(super) fn usage(command: &Command) -> Result<Usage> {
    let mut timed = Command::new("python3");
    timed.args(["-c", USAGE]);
    timed.arg(command.get_program()).args(command.get_args());
    timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    if let Some(dir) = command.get_current_dir() {
        timed.current_dir(dir);
    }
    let (processor, peak, status) = serde_json::from_str(&crate::shell::read(&mut timed)?)?;
    Ok(Usage { processor, peak, status })
}

fn run_quietly(command: &mut Command, code: i32) -> Result<()> {
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    let status = status.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.code() == Some(code), "{command:?} should exit with {code}: {status}");
    Ok(())
}
