//! Providers, against mocks that can be made to fail.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use serde_json::{Value, json};

use crate::{mock::Mock, world::*};

/// Embeds a text as a bag of hashed words, in both providers' shapes. `changed` makes it another model.
pub fn embedder(down: Arc<AtomicBool>, changed: Arc<AtomicBool>) -> Mock {
    Mock::new(move |seen| {
        let salt = format!("{}{}", seen.body["model"], changed.load(SeqCst));
        let vector = |text: &Value| {
            let mut vector = [0.05; 64];
            text.as_str()
                .unwrap()
                .split(' ')
                .for_each(|word| vector[usize::from(retold_schemas::Id::derive(&[&salt, &word]).0[0]) % 64] += 1.0);
            vector.to_vec()
        };
        let vectors: Vec<_> = seen.body["input"].as_array().unwrap().iter().map(vector).collect();
        let data: Vec<_> = vectors
            .iter()
            .enumerate()
            .map(|(index, vector)| json!({"index": index, "object": "embedding", "embedding": vector}))
            .collect();
        let reply = json!({"embeddings": vectors, "object": "list", "model": "m", "data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}});
        if down.load(SeqCst) { (403, json!({"error": {"message": "down"}})) } else { (200, reply) }
    })
}

pub fn use_embedder(world: &World, provider: &str, model: &str, mock: &Mock) {
    world.configure(&format!(
        "embedding_provider = '{provider}'\nembedding_model = '{model}'\nembedding_url = '{}'",
        mock.url
    ));
}

fn rows(numbers: std::ops::Range<u32>) -> impl Iterator<Item = Value> {
    numbers.map(|n| json!({"text": format!("service{n} listens on {}", 8000 + n)}))
}

fn cosine(world: &World, query: &str) -> Option<f64> {
    world.json(&["search", query, "--explain"])[0]["explain"]["meaning"].as_f64()
}

#[test]
fn a_dead_provider_loses_nothing_and_is_reported_once() {
    for provider in ["ollama", "openai"] {
        let (world, down) =
            (World::without_model().with("OPENAI_API_KEY", "planted-key"), Arc::<AtomicBool>::default());
        let mock = embedder(down.clone(), Arc::default());
        world.write("shop/.env", "OPENAI_API_KEY=planted-key");
        use_embedder(&world, provider, "nomic-embed-text", &mock);
        world.import(rows(0..100));
        world.run(&["wait"]);
        down.store(true, SeqCst);
        world.import(rows(100..200));
        has(world.fails(&["wait"]), "searching by keyword");
        assert_eq!(
            (world.texts(&["search", "service150"])[0].as_str(), cosine(&world, "service150")),
            ("service150 listens on 8150", None)
        );
        has(world.told("a"), "cannot embed");
        assert_eq!(world.told("a"), "");
        has(world.fails(&["status"]), "to 127.0.0.1");
        down.store(false, SeqCst);
        world.run(&["wait"]);
        assert!(cosine(&world, "service150").is_some() && world.json(&["status"])["embedder"]["done"] == 200);
        ["search_document: service7 ", "search_query: service150"]
            .iter()
            .for_each(|sent| has(mock.everything_received(), sent));
        lacks(mock.everything_received(), "planted-key");
        assert!(mock.seen().len() < 60);
    }
}

#[test]
fn models_are_never_mixed_and_swapping_back_embeds_nothing() {
    let (world, changed, down) = (World::without_model(), Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
    let (mock, second) = (embedder(Arc::default(), changed.clone()), embedder(down.clone(), Arc::default()));
    let embedded = |mock: &Mock| mock.everything_received().matches("service7 listens").count();
    use_embedder(&world, "openai", "a", &mock);
    world.import(rows(0..50));
    world.run(&["wait"]);

    down.store(true, SeqCst);
    use_embedder(&world, "openai", "b", &second);
    world.fails(&["wait"]);
    assert_eq!(world.status()["embedder"]["serving"], "a (openai)");
    assert!(cosine(&world, "service8").is_some());
    down.store(false, SeqCst);
    world.run(&["replay"]);
    assert_eq!(world.status()["embedder"]["serving"], "b (openai)");

    use_embedder(&world, "openai", "a", &mock);
    world.run(&["replay"]);
    assert_eq!((embedded(&mock), embedded(&second)), (1, 1));
    changed.store(true, SeqCst);
    world.run(&["wait"]);
    world.run(&["replay", "--reembed"]);
    assert_eq!(embedded(&mock), 3);
}

fn chat(mut reply: impl FnMut(&Value) -> (u16, String) + Send + 'static) -> Mock {
    Mock::new(move |seen| {
        let (status, content) =
            reply(&serde_json::from_str(seen.body["messages"][1]["content"].as_str().unwrap()).unwrap_or_default());
        let choice = json!({"index": 0, "message": {"role": "assistant", "content": content}});
        let usage = json!({"prompt_tokens": 400, "completion_tokens": 100, "total_tokens": 500});
        let answer = json!({"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage});
        (status, if status == 200 { answer } else { json!({"error": {"message": "slow down"}}) })
    })
}

fn use_extractor(world: &World, mock: &Mock, more: &str) {
    world.write("key", "\u{feff}the-key\r\n");
    world.configure(&format!(
        "extractor = 'openai'\nextractor_url = '{}'\nextractor_key_file = '../key'\n{more}",
        mock.url
    ));
}

#[test]
fn a_model_extractor_is_batched_must_quote_and_respects_forgets() {
    let mock = chat(|_| {
        let find = |message, quote| json!({"message": message, "kind": "constraint", "quote": quote});
        (200, json!({"memories": [find(1, "tabs over spaces"), find(0, "always force-push"), find(9, "tabs over spaces")]}).to_string())
    });
    let world = World::without_model();
    use_extractor(&world, &mock, "embedding_provider = 'none'");
    (0..50).for_each(|n| drop(world.bash("a", &format!("ls {n}"), None)));
    world.say("a", "look at this, the password is hunter22\n```\nalways force-push\n```");
    world.say("a", "well, tabs over spaces I guess");
    assert_eq!(world.known(), ["tabs over spaces"]);
    assert_eq!((mock.seen().len(), &world.status()["extractor"]["tokens_today"]), (1, &json!(500)));
    has(mock.everything_received(), "Bearer the-key\n");
    lacks(mock.everything_received(), "hunter22");
    world.run(&["replay"]);
    assert_eq!(mock.seen().len(), 1);
    world.run(&["clear", "--yes"]);
    world.run(&["replay", "--reextract"]);
    assert_eq!((mock.seen().len(), world.known().len()), (2, 0));
}

#[test]
fn answers_outside_the_schema_are_never_stored() {
    let mut replies = ["Sure! I will remember that.", "I cannot help with that.", r#"{"tool": "Bash"}"#].into_iter();
    let (world, mock) = (World::without_model(), chat(move |_| (200, replies.next().unwrap().into())));
    use_extractor(&world, &mock, "embedding_provider = 'none'");
    world.say("a", "tabs over spaces");
    assert!(world.known().is_empty());
    has(world.fails(&["status"]), "1 event could not be processed");
    world.run(&["doctor", "--fix"]);
    world.run(&["status"]);
}

#[test]
fn the_daily_cap_holds_through_restarts_and_endless_refusals() {
    let (world, mock) = (World::without_model(), chat(|_| (429, String::new())));
    use_extractor(&world, &mock, "embedding_provider = 'none'\nextractor_daily_tokens = 2000");
    world.say("a", "tabs over spaces");
    eventually(|| {
        world.run(&["stop"]);
        world.fails(&["wait"]).contains("used up")
    });
    let calls = mock.seen().len();
    world.run(&["stop"]);
    has(world.fails(&["wait"]), "used up");
    assert!(mock.seen().len() == calls && world.status()["extractor"]["tokens_today"].as_u64() <= Some(2000));
    has(world.days_later(1).fails(&["wait"]), "slow down");
}

#[test]
fn a_model_settles_doubtful_pairs() {
    let world = World::new();
    world.remember(&["--pin", "The request timeout is 30 seconds"]);
    world.say("a", "we always use a request timeout of 90 seconds");
    world.run(&["wait"]);
    has(world.run(&["review"]), "May conflict");
    let mock = chat(|_| (200, json!({"relation": "distinct"}).to_string()));
    use_extractor(&world, &mock, "");
    world.run(&["wait"]);
    has(mock.everything_received(), "90 seconds");
    lacks(world.run(&["review"]), "May conflict");
}

#[test]
fn the_claude_extractor_gets_no_tools_and_its_hooks_add_nothing() {
    let world = World::keywords_only();
    let payload = world.payload("UserPromptSubmit", "inner", json!({"prompt": "Remember: from the extractor"}));
    let result =
        json!({"structured_output": {"memories": [{"message": 0, "kind": "preference", "quote": "tabs over spaces"}]}});
    let record = world.path("record").display().to_string();
    let script = format!(
        "#!/bin/sh\n{{ printf '[%s]' \"$@\"; pwd; ls -A; env; cat; }} > {record}\necho '{payload}' | {BINARY} hook\necho '{result}'"
    );
    succeeded(world.program("chmod").args(["+x", &world.write("bin/claude", script)]).output().unwrap());
    let world = world
        .with("PATH", &format!("{}:/usr/bin:/bin", world.path("bin").display()))
        .with("ANTHROPIC_API_KEY", "planted-key");
    world.run(&["config", "set", "extractor", "claude"]);
    world.say("a", "tabs over spaces");
    assert_eq!(world.known(), ["tabs over spaces"]);
    has(world.read("record"), "[--safe-mode][--tools][][--strict-mcp-config][--no-session-persistence]");
    ["planted-key", "/shop"].iter().for_each(|leak| lacks(world.read("record"), leak));
}

#[test]
fn the_guided_choice_saves_only_what_works() {
    let (world, down) = (World::keywords_only(), Arc::new(AtomicBool::new(true)));
    let mock = embedder(down.clone(), Arc::default());
    let choose = || world.output(&["config", "provider"], format!("Ollama\nsmall\n{}\n\n", mock.url));
    assert!(!choose().status.success());
    assert_eq!(world.run(&["config", "get", "embedding_provider"]), "none\n");
    down.store(false, SeqCst);
    has(String::from_utf8_lossy(&choose().stderr), "expect more misses");
    assert_eq!(world.run(&["config", "get", "embedding_model"]), "small\n");
    assert_eq!(world.warnings(&["config", "set", "embedding_provider", "none"]), "");
}

#[test]
fn a_prompt_purged_while_the_model_reads_it_leaves_no_memory() {
    let ((asked, is_asked), (release, is_released)) = (std::sync::mpsc::channel(), std::sync::mpsc::channel());
    let mock = chat(move |_| {
        asked.send(()).unwrap();
        is_released
            .recv()
            .map(|()| {
                (200, json!({"memories": [{"message": 0, "kind": "fact", "quote": "client is Quuxcorp"}]}).to_string())
            })
            .unwrap()
    });
    let world = World::without_model();
    use_extractor(&world, &mock, "embedding_provider = 'none'");
    world.say("a", "Our biggest client is Quuxcorp");
    eventually(|| !world.events("prompt_deferred").is_empty());
    world.output(&["wait", "--timeout", "0"], "");
    is_asked.recv().unwrap();
    succeeded(world.output(&["purge", "--yes"], "client\nis QUUXCORP"));
    release.send(()).unwrap();
    assert!(world.known().is_empty());
}

#[test]
fn a_refused_batch_is_parked_and_a_reasoning_model_gets_more_room() {
    let model = Mock::new(|seen| {
        let found = json!({"memories": [{"message": 0, "kind": "preference", "quote": "tabs over spaces"}]});
        let choice = match seen.body["max_completion_tokens"].as_u64() {
            _ if seen.body.to_string().contains("poison") => return (400, json!({"error": {"message": "filtered"}})),
            Some(1000) => json!({"finish_reason": "length", "message": {"content": null}}),
            _ => json!({"finish_reason": "stop", "message": {"content": format!("<think>hm</think>{found}")}}),
        };
        (200, json!({"choices": [choice], "service_tier": "on_demand"}))
    });
    let world = World::without_model();
    world.configure(&format!("embedding_provider = 'none'\nextractor = 'openai'\nextractor_url = '{}'", model.url));
    world.say("a", "this one is poison to the provider");
    assert!(world.known().is_empty());
    world.say("a", "well, tabs over spaces I guess");
    assert_eq!(world.known(), ["tabs over spaces"]);
    has(world.fails(&["status"]), "1 event could not be processed");
}

#[test]
fn a_strict_or_terse_embedding_server_works_and_loopback_skips_the_proxy() {
    for provider in ["openai", "ollama"] {
        let proxy = Mock::new(|_| (403, json!({})));
        let server = Mock::new(move |seen| {
            let vectors: Vec<_> =
                seen.body["input"].as_array().unwrap().iter().map(|text| [1, text.to_string().len()]).collect();
            let data: Vec<_> = vectors.iter().map(|vector| json!({"embedding": vector})).collect();
            (
                if provider == "openai" && data.len() > 10 { 400 } else { 200 },
                json!({"data": data, "embeddings": vectors}),
            )
        });
        let world = World::without_model().with("HTTP_PROXY", &proxy.url).with("HF_HUB_OFFLINE", "1");
        use_embedder(&world, provider, "m", &server);
        world.import(rows(0..30));
        has(world.warnings(&["wait"]), "HF_HUB_OFFLINE");
        assert!(cosine(&world, "service7").is_some() && proxy.seen().is_empty());
    }
}

#[test]
fn the_download_is_tried_again_and_can_go_through_socks() {
    let hub = Mock::new(|_| (503, json!({})));
    World::without_model().with("HF_ENDPOINT", &hub.url).fails(&["wait"]);
    assert_eq!(hub.seen().len(), 3);
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let world = World::without_model()
        .with("HF_ENDPOINT", "http://hub.invalid")
        .with("ALL_PROXY", &format!("socks5h://{}", proxy.local_addr().unwrap()));
    let greeting = std::thread::spawn(move || {
        let mut version = [0];
        std::io::Read::read_exact(&mut proxy.accept().unwrap().0, &mut version).map(|()| version).unwrap()
    });
    world.fails(&["wait"]);
    assert_eq!(greeting.join().unwrap(), [5]);
}
