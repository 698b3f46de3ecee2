use std::time::Instant;

/// For `cargo xtask bench`: prints the median seconds of one call of each side, as `[ours, peer]`.
///
/// Each round makes `calls` calls. The sides take turns, so that a busy moment hits both.
pub fn race(rounds: usize, calls: u32, mut ours: impl FnMut(u32), mut peer: impl FnMut(u32)) {
    let time = |side: &mut dyn FnMut(u32)| {
        let started = Instant::now();
        side(calls);
        started.elapsed().as_secs_f64() / f64::from(calls)
    };
    let (ours, peer): (Vec<_>, Vec<_>) =
        (0..rounds).map(|_| (time(&mut ours), time(&mut peer))).unzip();
    let medians = [ours, peer].map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[rounds / 2]
    });
    println!("{medians:?}");
}
