//! The two kernels of every reduction: one folds terms into states, and one combines states.
//!
//! A lane is the terms of one result. A cube takes a part of several lanes. Each unit folds its
//! share of one, and the units of a lane merge as a tree, so the order depends on the shape alone.

use cubecl::prelude::*;

use super::products::is_doubtful;
use super::statistic::{Recipe, Settings, Statistic, Term, finished, merged, summary};
use crate::access::{Elements, GROUP, Operand, UNITS, Walk};
use crate::number::{is_nan, work_in};

/// The terms that a unit summarises at once where it has many.
pub(super) const LONG_BATCH: u32 = 4 * GROUP;

/// A tensor whose axes are divided between lanes and terms.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Source {
    pub elements: Elements,
    pub lanes: Walk,
    pub terms: Walk,
}

/// How lanes are shared out.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Cut {
    lanes: u32,
    terms: u32,
    parts: u32,
    /// The terms in a part.
    span: u32,
    /// The units that share a lane, which is a power of two.
    along: u32,
    /// What `UNIT_POS` grows by from one of them to the next, and from one lane to the next.
    place_step: u32,
    lane_step: u32,
}

/// A unit's share: every `along`th of the terms `start..end` of a lane, from `place`.
#[derive(CubeType, Clone, Copy)]
struct Seat {
    lane: u32,
    part: u32,
    place: u32,
    start: u32,
    end: u32,
    is_taken: bool,
}

#[cube]
impl Cut {
    fn seat(&self) -> Seat {
        let across = UNITS / self.along;
        let tiles = self.lanes.div_ceil(across);
        let lane = CUBE_POS as u32 % tiles * across + ((UNIT_POS / self.lane_step) & (across - 1));
        let part = CUBE_POS as u32 / tiles;
        let is_taken = lane < self.lanes && part < self.parts;
        let start = select(is_taken, part * self.span, 0u32);
        let end = select(is_taken, min(start + self.span, self.terms), 0u32);
        let place = (UNIT_POS / self.place_step) & (self.along - 1);
        Seat { lane, part, place, start, end, is_taken }
    }
}

/// Where a lane's state goes, and what finishing it takes.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Sink {
    /// The results, or else word `w` of part `p` of lane `l` at `(w * lanes + l) * parts + p`.
    out: Operand,
    trouble: Array<u32>,
    settings: Settings,
    #[cube(comptime)]
    is_final: bool,
}

/// Terms take part where `start + lane + index`, which wraps, is below `len`.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Window {
    start: u32,
    len: u32,
}

#[cube]
fn empty_state(#[comptime] recipe: Recipe) -> Array<u64> {
    let mut state = Array::<u64>::new(recipe.words());
    #[unroll]
    for word in 0..recipe.words() {
        state[word] = 0u64;
    }
    state
}

#[cube]
fn words_in(state: &Array<u64>, #[comptime] recipe: Recipe) -> Sequence<u64> {
    let mut words = Sequence::<u64>::new();
    #[unroll]
    for word in 0..recipe.words() {
        words.push(state[word]);
    }
    words
}

#[cube]
fn absorb(state: &mut Array<u64>, other: &Sequence<u64>, #[comptime] recipe: Recipe) {
    let words = merged(&words_in(state, recipe), other, recipe);
    #[unroll]
    for word in 0..recipe.words() {
        state[word] = words[word];
    }
}

#[cube]
fn anchor_of(anchors: &Sequence<Operand>, lane: u32, #[comptime] recipe: Recipe) -> u64 {
    if recipe.anchored { anchors.index(0usize).get(lane) } else { u64::cast_from(CUBE_POS_Z) }
}

/// A unit's `batch` terms of those from `start`. `whole` promises that none is past the end.
#[cube]
#[allow(clippy::too_many_arguments)]
fn terms_from(
    sources: &Sequence<Source>,
    window: &Window,
    seat: Seat,
    start: u32,
    along: u32,
    #[comptime] recipe: Recipe,
    #[comptime] batch: u32,
    #[comptime] whole: bool,
) -> Sequence<Term> {
    let count = sources.len().comptime();
    let values = sources.index(0usize);
    let others = sources.index(count - 1);
    let width = comptime![if values.elements.form.grouped { GROUP } else { 1 }];
    let mut terms = Sequence::<Term>::new();
    #[unroll]
    for step in 0..batch / width {
        let first = start + (step * along + seat.place) * width;
        let run =
            values.elements.run(&values.terms, values.lanes.position(seat.lane), first, width);
        let factors = if count == 1 {
            run.clone()
        } else {
            others.elements.run(&others.terms, others.lanes.position(seat.lane), first, width)
        };
        #[unroll]
        for place in 0..width {
            let (bits, factor) = (run[place as usize], factors[place as usize]);
            let index = first + place;
            let is_inside = if whole { true.runtime() } else { index < seat.end };
            let valid = if recipe.factor.is_some() {
                is_inside && window.start + seat.lane + index < window.len
            } else if count == 2 {
                is_inside && factor != 0
            } else {
                is_inside
            };
            let valid = if recipe.skip_nan { valid && !is_nan(bits, recipe.item) } else { valid };
            terms.push(Term { bits, factor, index, valid });
        }
    }
    terms
}

/// The sources are the values, and then any mask or factors.
#[cube(launch)]
pub(super) fn fold_terms(
    sources: &Sequence<Source>,
    anchors: &Sequence<Operand>,
    window: &Window,
    cut: &Cut,
    sink: &mut Sink,
    #[comptime] recipe: Recipe,
    #[comptime] batch: u32,
) {
    work_in(recipe.working);
    let seat = cut.seat();
    let anchor = anchor_of(anchors, seat.lane, recipe);
    let mut state = empty_state(recipe);
    let mut start = seat.start;
    if recipe.statistic == Statistic::WideDot {
        start = select(is_doubtful(anchor, recipe.result), start, seat.end);
    }
    if batch == LONG_BATCH {
        while start + cut.along * batch <= seat.end {
            let terms = terms_from(sources, window, seat, start, cut.along, recipe, batch, true);
            absorb(&mut state, &summary(&terms, anchor, recipe), recipe);
            start += cut.along * batch;
        }
    }
    let short = batch.min(GROUP);
    while start < seat.end {
        let terms = terms_from(sources, window, seat, start, cut.along, recipe, short, false);
        absorb(&mut state, &summary(&terms, anchor, recipe), recipe);
        start += cut.along * short;
    }
    deliver(&mut state, anchor, seat, cut, sink, recipe);
}

/// Its terms are the parts that [`fold_terms`] left.
#[cube(launch)]
pub(super) fn combine_states(
    states: &Array<u64>,
    anchors: &Sequence<Operand>,
    cut: &Cut,
    sink: &mut Sink,
    #[comptime] recipe: Recipe,
) {
    work_in(recipe.working);
    let seat = cut.seat();
    let mut state = empty_state(recipe);
    for part in range_stepped(seat.start + seat.place, seat.end, cut.along) {
        let mut other = Sequence::<u64>::new();
        #[unroll]
        for word in 0..recipe.words() as u32 {
            other.push(states[((word * cut.lanes + seat.lane) * cut.terms + part) as usize]);
        }
        absorb(&mut state, &other, recipe);
    }
    deliver(&mut state, anchor_of(anchors, seat.lane, recipe), seat, cut, sink, recipe);
}

/// Merges the states of each lane's units, and stores or finishes the outcome.
#[cube]
fn deliver(
    state: &mut Array<u64>,
    anchor: u64,
    seat: Seat,
    cut: &Cut,
    sink: &mut Sink,
    #[comptime] recipe: Recipe,
) {
    let words = recipe.words() as u32;
    let mut posted = SharedMemory::<u64>::new((words * UNITS) as usize);
    let mut half = cut.along / 2;
    while half > 0 {
        // Each unit posts once, so one barrier a level is enough.
        if seat.place >= half && seat.place < 2 * half {
            #[unroll]
            for word in 0..words {
                posted[(word * UNITS + UNIT_POS) as usize] = state[word as usize];
            }
        }
        sync_cube();
        if seat.place < half {
            let mut other = Sequence::<u64>::new();
            #[unroll]
            for word in 0..words {
                other.push(posted[(word * UNITS + UNIT_POS + half * cut.place_step) as usize]);
            }
            absorb(state, &other, recipe);
        }
        half /= 2;
    }
    if seat.is_taken && seat.place == 0 {
        if comptime![sink.is_final] {
            let (bits, trouble) =
                finished(&words_in(state, recipe), anchor, &sink.settings, recipe);
            sink.out.set(seat.lane, bits);
            if trouble {
                sink.trouble[0] = 1;
            }
        } else {
            #[unroll]
            for word in 0..words {
                let position = (word * cut.lanes + seat.lane) * cut.parts + seat.part;
                sink.out.elements.set(position, state[word as usize]);
            }
        }
    }
}
