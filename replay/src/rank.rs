//! Orders memories for a query, by keywords and by meaning.

use retold_schemas::{Time, protocol::Explanation, text};

use crate::{Space, Views, fold::Record, keywords::Match, terms};

const KEYWORD_SHARE: f32 = 0.4;
/// On the default model's scale, hardly any two texts are further apart than this.
const UNRELATED: f32 = 0.42;
/// What a memory of no bearing typically scores.
const TYPICAL: f32 = 0.54;
const NEARBY_SHARE: f32 = 0.6;
/// Small, because recency blended in at face value buries the plainly relevant.
const AGE_COST: f32 = 0.02;
const WEAR_COST: f32 = 0.25;

/// The query's vector in some space.
#[derive(Clone, Copy)]
pub struct Meaning<'a> {
    pub space: &'a Space,
    pub vector: &'a [f32],
    /// The factor and offset that put this space's cosines on the default model's scale.
    pub calibration: (f32, f32),
    /// If `vector` is an adapted one, the query's own, as further evidence.
    pub unadapted: Option<&'a [f32]>,
}

pub struct Ask<'a> {
    pub text: &'a str,
    pub meaning: Option<Meaning<'a>>,
    /// Also match the day of a memory, and what was said next to it.
    pub in_context: bool,
    pub recency_weight: f32,
    pub now: Time,
    pub limit: usize,
}

pub struct Ranked<'a> {
    pub record: &'a Record,
    pub score: f32,
    pub explain: Explanation,
    /// Evidence of whether it bears on the query at all, which `score`, being relative, cannot say.
    pub signals: Vec<f32>,
}

/// Best first. `candidates` come in their order of arrival.
pub fn rank<'a>(views: &Views, candidates: &[&'a Record], ask: &Ask<'_>) -> Vec<Ranked<'a>> {
    let mut query = terms::terms(ask.text);
    let query_terms = query.len();
    if ask.in_context {
        query.extend(terms::naming_dates(ask.text));
    }
    let matches = views.keywords().matches(&query, candidates);
    let best_match = matches.iter().map(|found| found.score).fold(1e-6, f32::max);
    let cosines = match ask.meaning {
        Some(Meaning { space, vector, calibration: (factor, offset), .. }) => {
            let raw = space.cosines(
                vector,
                candidates,
                |record| record.fingerprint,
                |at| matches[at].score > best_match * 0.7,
            );
            raw.into_iter().map(|cosine| Some(cosine? * factor + offset)).collect()
        }
        None => vec![None; candidates.len()],
    };
    let leaders = leaders(&cosines);
    let is_cjk = ask.text.chars().any(text::is_cjk);
    let same_script: Vec<bool> = candidates.iter().map(|record| record.is_cjk == is_cjk).collect();
    let fuse = |at: usize| {
        let by_keywords = matches[at].score / best_match;
        // Without a vector yet, or not near enough for the trees: either way, no proof of being close.
        let Some(cosine) = cosines[at] else { return by_keywords * if ask.meaning.is_some() { 0.7 } else { 1.0 } };
        let by_meaning = ((cosine - UNRELATED) / (leaders[0] - UNRELATED)).max(0.0);
        let fused = KEYWORD_SHARE * by_keywords + (1.0 - KEYWORD_SHARE) * by_meaning;
        // Another script shares no keywords, and must not be buried for it.
        if same_script[at] { fused } else { fused.max(by_meaning * 0.9) }
    };
    let bears = |at: usize| matches[at].terms > 0 || cosines[at].is_some_and(|cosine| cosine > TYPICAL);
    let fused: Vec<f32> = (0..candidates.len()).map(|at| if bears(at) { fuse(at) } else { 0.0 }).collect();
    let nearby = |at: usize| {
        if !ask.in_context {
            return 0.0;
        }
        let session = &candidates[at].memory.session;
        let beside =
            |other: &usize| *other == at || (session.is_some() && candidates[*other].memory.session == *session);
        let window = (at.saturating_sub(2)..candidates.len().min(at + 3)).filter(beside);
        NEARBY_SHARE * window.map(|other| fused[other]).fold(0.0, f32::max)
    };
    let matched = (0..candidates.len()).filter(|at| fused[*at] > 0.0);
    let mut shortlist: Vec<_> = matched.map(|at| (fused[at] + nearby(at), at)).collect();
    // Age moves a memory only a little, so it is worked out for the leaders alone.
    let kept = ask.limit.saturating_mul(4).max(50);
    if shortlist.len() > kept {
        shortlist.select_nth_unstable_by(kept, |a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
        shortlist.truncate(kept);
    }
    let key = |(_, at): &(f32, usize)| candidates[*at].fingerprint;
    let unadapted =
        ask.meaning.and_then(|meaning| Some(meaning.space.cosines(meaning.unadapted?, &shortlist, key, |_| true)));
    let ranked = |(place, (score, at)): (usize, (f32, usize))| {
        let record = candidates[at];
        let age = ask.recency_weight * AGE_COST * (ask.now.days_since(record.touched_at) / 7.0).ln_1p()
            + WEAR_COST * score * views.fold.wear(record, ask.now);
        let Match { score: keywords, coverage, terms, rarest } = matches[at];
        let explain = Explanation { keywords, meaning: cosines[at], nearby: score - fused[at], age, relevance: 0.0 };
        let mut signals = vec![
            keywords / best_match,
            coverage * 3.0,
            f32::from(terms).ln_1p(),
            rarest,
            (query_terms as f32).ln_1p() - 2.0,
            (text::tokens(&record.memory.text) as f32).ln().clamp(2.0, 4.5) - 3.3,
            (candidates.len().clamp(5, 600) as f32).ln() / 2.0 - 2.0,
            f32::from(record.is_cjk != is_cjk),
            f32::from(is_cjk),
        ];
        let against = [0.62, leaders[0], leaders[1], leaders[4], leaders[15]];
        signals.extend(cosines[at].into_iter().flat_map(|cosine| against.map(|other| (cosine - other) * 12.0)));
        signals.extend(unadapted.as_ref().and_then(|cosines| cosines[place]).map(|cosine| (cosine - 0.62) * 12.0));
        Ranked { record, score: score - age, explain, signals }
    };
    let mut ranked: Vec<_> = shortlist.into_iter().enumerate().map(ranked).collect();
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score).then(b.record.slot.cmp(&a.record.slot)));
    ranked.truncate(ask.limit);
    ranked
}

/// The highest cosines, falling, filled up with the typical one.
fn leaders(cosines: &[Option<f32>]) -> [f32; 16] {
    let mut leaders = [TYPICAL; 16];
    for cosine in cosines.iter().flatten() {
        if *cosine > leaders[15] {
            leaders[15] = *cosine;
            leaders.sort_by(|a, b| b.total_cmp(a));
        }
    }
    leaders
}
