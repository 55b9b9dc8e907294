//! Rows are `label, older, newer`.

use rayon::prelude::*;
use retold_actors::{
    classify::pairs::{self, Relation, Side},
    model::{Model, WIDTH},
};

use crate::{
    Result, is_held_out, save, share, tables,
    train::{Example, Plan, train},
};

const LABELS: [&str; 3] = ["distinct", "duplicate", "supersedes"];

pub fn fit(model: &Model) -> Result {
    let rows = tables("pairs")?.concat();
    let cases = rows.par_iter().map(|row| examples(model, row)).collect::<Result<Vec<_>>>()?;
    let plan = Plan {
        sets: vec![(2 * WIDTH + 5, 64); 2],
        hidden: 64,
        classes: 3,
        epochs: 10,
        rate: 2e-3,
        dropout: 0.2,
        nets: 4,
    };
    let used = |all: bool| -> Vec<&Example> {
        cases
            .iter()
            .enumerate()
            .filter(|(row, _)| all || !is_held_out(*row))
            .flat_map(|(_, examples)| examples)
            .collect()
    };
    let trial = train(&plan, &used(false));
    for (class, label) in LABELS.into_iter().enumerate() {
        let held_out =
            cases.iter().enumerate().filter(|(row, examples)| is_held_out(*row) && examples[0].class == class);
        let relations = held_out.map(|(_, examples)| pairs::decide(&trial.predict(&examples[0].input)));
        let right =
            share(relations.map(|relation| matches!(relation, Relation::Distinct | Relation::Unsure) == (class == 0)));
        println!("pairs, held-out {label}: {right:.3} leave the right number of memories");
    }
    save("pairs", &train(&plan, &used(true)))
}

fn examples(model: &Model, row: &[String]) -> Result<Vec<Example>> {
    let class = LABELS.iter().position(|label| *label == row[0]).ok_or(format!("unknown label {}", row[0]))?;
    let (older, newer) = (Side::new(model, &row[1])?, Side::new(model, &row[2])?);
    let example = |older, newer, weight| Example { input: pairs::input(older, newer), class, weight };
    // The reversed pair has the same relation, though it is a less natural thing to say.
    Ok(vec![example(&older, &newer, 1.0), example(&newer, &older, 0.5)])
}
