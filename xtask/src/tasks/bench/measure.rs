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

/// The median seconds of each side, which is a list of commands.
///
/// The sides take turns, so that a busy moment hits both. A first round warms the caches.
pub(super) fn race(rounds: usize, mut sides: [&mut [Command]; 2]) -> Result<Pair> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..=rounds {
        for (commands, times) in sides.iter_mut().zip(&mut times) {
            let started = Instant::now();
            commands.iter_mut().try_for_each(run_quietly)?;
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

/// The peak resident memory of `command` in KiB, by GNU time.
pub(super) fn peak_memory(command: &Command) -> Result<f64> {
    let figure = tempfile::NamedTempFile::new()?;
    let mut timed = Command::new("time");
    timed
        .arg("--format=%M")
        .arg("--output")
        .arg(figure.path())
        .arg(command.get_program())
        .args(command.get_args());
    command.get_current_dir().map(|dir| timed.current_dir(dir));
    run_quietly(&mut timed)?;
    Ok(fs_err::read_to_string(figure.path())?.trim().parse()?)
}

fn run_quietly(command: &mut Command) -> Result<()> {
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    let status = status.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}
