//! Tests of the parallel loops.

use std::collections::HashSet;

use super::loops::OPEN_TASKS_PER_THREAD;
use super::*;

#[test]
fn panic_in_detached_work_becomes_error() {
    let error = Control::new().start().run_detached(|| panic!("at {}", 7)).unwrap_err();
    assert!(matches!(&error, Error::Panicked(message) if message == "at 7"), "{error}");
}

#[test]
fn fold_bounds_pending_results() {
    let exec = Control::new().threads(64).start();
    let open = AtomicUsize::new(0);
    let peak_open = AtomicUsize::new(0);
    let work = |_: &mut (), task: usize| {
        peak_open.fetch_max(open.fetch_add(1, Relaxed) + 1, Relaxed);
        if task == 0 {
            thread::sleep(Duration::from_millis(100));
        }
        Ok(task)
    };
    let mut order = Vec::new();
    let fold = |task| {
        open.fetch_sub(1, Relaxed);
        order.push(task);
    };
    exec.fold(0..1000, || (), work, fold).unwrap();
    assert!(order.into_iter().eq(0..1000));
    assert!(peak_open.into_inner() <= OPEN_TASKS_PER_THREAD * cores());
}

#[test]
fn failed_task_unblocks_waiting_threads() {
    let run = |fail: fn() -> Result<()>| {
        let work = |_: &mut (), task| {
            if task > 0 {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(20));
            fail()
        };
        Control::new().start().fold(0..1000, || (), work, |()| ())
    };
    assert!(matches!(run(|| Err(Error::Format(String::new()))), Err(Error::Format(_))));
    assert!(std::panic::catch_unwind(|| run(|| panic!())).is_err());
}

#[test]
fn thread_limit_applies_to_loops() {
    let exec = Control::new().start();
    for capped in [exec.with_threads(1), exec.with_scratch(1e18)] {
        let ids = capped.map(0..1000, || (), |_, _| Ok(thread::current().id())).unwrap();
        assert_eq!(HashSet::from_iter(ids), HashSet::from([thread::current().id()]));
    }
}
