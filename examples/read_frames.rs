//! Prints the OCR text of each PNG as a line of JSON, with the duration of the read in seconds. With `--cold` as the
//! first argument, nothing is cached between frames. `benches/ocr.py` compares this output with RapidOCR's.

use std::path::Path;
use std::time::Instant;

use flowstep::run::DataDirectory;
use flowstep::vision::{OcrEngine, decode_png, models};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let models_directory = models::find_ocr_models(&DataDirectory::from_environment()?.resolve_path("models"))
        .ok_or("run `flowstep models install` first")?;
    let mut arguments = std::env::args().skip(1).peekable();
    let is_cold = arguments.next_if_eq("--cold").is_some();
    let mut engine = OcrEngine::load_models(&models_directory)?;
    for file in arguments {
        let png = std::fs::read(Path::new(&file))?;
        let start_time = Instant::now();
        let page = engine.read_frame(&decode_png(&png).ok_or("not a PNG")?)?;
        println!("{}", serde_json::json!({"seconds": start_time.elapsed().as_secs_f64(), "lines": page.lines}));
        if is_cold {
            drop(engine);
            engine = OcrEngine::load_models(&models_directory)?;
        }
    }
    Ok(())
}
