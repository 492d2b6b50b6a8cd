//! The commands and their flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::debugger::{Approver, InputFlags, RunFlags};

/// A terminal debugger for OpenAdapt workflow programs
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
#[command(about = "A terminal debugger for OpenAdapt workflow programs", long_about = None)]
#[command(after_help = "With no arguments, flowstep lists recent runs and the samples. New here? Try `flowstep demo`.")]
pub struct CliArguments {
    #[command(subcommand)]
    pub action: Option<CliCommand>,
    #[command(flatten)]
    pub debug: DebugArguments,
    /// Print only JSON on standard output
    #[arg(long, global = true, help_heading = None)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum CliCommand {
    /// Open a built-in sample; with no name, a guided tour
    Demo {
        /// intake, triage, refunds, recovery, hazards, sign-in or front-desk
        name: Option<String>,
        #[command(flatten)]
        showing: SessionFlags,
    },
    /// Debug a program, an OpenAdapt run directory or a stored run; or open a directory of runs
    Debug(DebugArguments),
    /// Serve the Debug Adapter Protocol on standard input and output, for an editor
    Dap,
    /// Group the runs in directories by cause, and list the rows that remain
    Triage(TriageArguments),
    /// Run a program without the interface, and record it
    Run {
        /// A bundle, a workflow.json or a YAML program
        program: PathBuf,
        /// Start although an unfinished run has sent some of the same writes, and send them again
        #[arg(long)]
        again: bool,
        #[command(flatten)]
        healing: HealFlags,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Explain how a run ended, or one of its moments
    Why(WhyArguments),
    /// List a program's errors and warnings, with their positions
    Check {
        /// A bundle, a workflow.json or a YAML program
        program: PathBuf,
        #[command(flatten)]
        values: InputFlags,
    },
    /// Make an edited bundle, or a YAML program, one that OpenAdapt loads
    Seal {
        /// A bundle, a workflow.json or a YAML program
        program: PathBuf,
        /// Write the bundle to this new directory [default: seal it in place]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Replay recorded runs under a program
    Test(TestArguments),
    /// Compare two runs or forks
    Diff {
        /// An OpenAdapt run directory, an export, a run's id, or `last`; RUN@2 is its fork 2
        left: String,
        /// Another
        right: String,
        /// The program of a run directory [default: found in nearby directories]
        #[arg(long, value_name = "DIR")]
        bundle: Option<PathBuf>,
    },
    /// Print a program's graph, with the paths of runs, as Mermaid or DOT
    Graph {
        /// A program or a run, and then any more runs
        #[arg(required = true)]
        targets: Vec<PathBuf>,
        #[arg(long, value_parser = ["mermaid", "dot"], default_value = "mermaid", ignore_case = true)]
        format: String,
    },
    /// Print the JSON Schema of programs, for an editor
    Schema,
    /// Resume a run from where it stopped
    Resume(ResumeArguments),
    /// Let a waiting run continue past a halt, a hazard or a model's choice
    Approve(ResumeArguments),
    /// Answer the business decision that a run waits at, and continue
    Answer {
        #[command(flatten)]
        resume: ResumeArguments,
        /// The option's id or label
        option: String,
    },
    /// Refuse what a run waits for
    Decline {
        /// A run's id, or `last`
        run: PathBuf,
        #[command(flatten)]
        signer: Approver,
    },
    /// Recover one program from several runs of a task
    Induce {
        /// OpenAdapt run directories, exports or ids of runs that succeeded
        #[arg(required = true)]
        runs: Vec<PathBuf>,
        /// A new directory for the bundle
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// List, remove, prune, export or import stored runs
    Runs {
        #[command(subcommand)]
        action: Option<RunsCommand>,
    },
    /// Print the models' directories, or install the models
    Models {
        #[command(subcommand)]
        action: Option<ModelsCommand>,
    },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, as roff
    Man,
}

#[derive(Subcommand)]
pub enum ModelsCommand {
    /// Fetch the OCR models with pip (15 MB), or the recovery model from Hugging Face (24 MB), and check their hashes
    Install {
        #[arg(value_parser = ["ocr", "recovery"], default_value = "ocr")]
        which: String,
        /// Take the OCR models from this wheel of rapidocr-onnxruntime 1.4.4
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
    },
}

#[derive(Args, Default)]
pub struct TriageArguments {
    /// Directories to search, at any depth [default: the stored runs]
    #[arg(value_name = "DIR")]
    pub directories: Vec<PathBuf>,
    /// Only the runs with all these words; -WORD excludes, and since:12h limits their age
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    pub filter: Option<String>,
    /// Only the group with this id, and list its runs
    #[arg(long, value_name = "ID")]
    pub group: Option<String>,
    /// Also write one page with each group and its frame
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Count the runs that this edited program gets past their halt, and the good runs that it changes
    #[arg(long, value_name = "PROGRAM")]
    pub program: Option<PathBuf>,
    /// List each row as done, not done or unknown
    #[arg(long)]
    pub rows: bool,
    /// Also write the rows that are certainly not done to this new .json or .csv worklist
    #[arg(long, value_name = "FILE")]
    pub remaining: Option<PathBuf>,
    /// OpenAdapt's deployment YAML, whose system of record is read to decide the rows
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The worklist that the runs were given, for the rows that they did not reach; repeatable
    #[arg(long = "worklist", value_name = "[RELATION=]FILE")]
    pub worklists: Vec<String>,
    /// The program that the run directories ran [default: found in nearby directories]
    #[arg(long, value_name = "DIR")]
    pub bundle: Option<PathBuf>,
}

#[derive(Args)]
pub struct WhyArguments {
    /// OpenAdapt run directories, directories of runs, ids of runs, or `last`; RUN@2 is its fork 2
    #[arg(required = true, value_name = "RUN")]
    pub runs: Vec<PathBuf>,
    /// The moment to explain [default: the last]
    #[arg(long, value_name = "N")]
    pub at: Option<u32>,
    /// The program of a run directory [default: found in nearby directories]
    #[arg(long, value_name = "DIR")]
    pub bundle: Option<PathBuf>,
    /// Also write one page with the graph, the path and the marked frames
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

#[derive(Args)]
pub struct ResumeArguments {
    /// A run's id, or `last`; RUN@2 is its fork 2
    pub run: PathBuf,
    /// The program to continue with [default: the run's own, as it is on disk now]
    #[arg(long, value_name = "DIR")]
    pub bundle: Option<PathBuf>,
    /// Continue on a live app although the safety gate has concerns about an edit
    #[arg(long)]
    pub confirm_edit: bool,
    /// Leave out the row that the run stopped in, and continue with the next
    #[arg(long, value_name = "REASON", require_equals = true)]
    pub reject: Option<Option<String>>,
    #[command(flatten)]
    pub healing: HealFlags,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub struct TestArguments {
    /// A bundle, a workflow.json or a YAML program
    pub program: PathBuf,
    /// OpenAdapt run directories, directories of runs, exports, ids of runs, or `last`
    #[arg(required = true)]
    pub runs: Vec<PathBuf>,
    /// The program that the run directories ran [default: found in nearby directories]
    #[arg(long, value_name = "DIR")]
    pub bundle: Option<PathBuf>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// List the states, edges and clauses that no run exercised
    #[arg(long)]
    pub coverage: bool,
    /// Fail for a run whose verdict is unknown, too
    #[arg(long)]
    pub strict: bool,
}

#[derive(Subcommand)]
pub enum RunsCommand {
    /// List them, the latest first
    List,
    /// Delete runs, with all their forks
    Remove {
        /// A run's id, or `last`
        #[arg(required = true)]
        runs: Vec<String>,
    },
    /// Delete old runs and cached OCR results, but no run that waits or has blocking writes
    Prune {
        /// Only those unused for this many days
        #[arg(long, value_name = "DAYS")]
        older_than: u16,
        /// Only list them
        #[arg(long)]
        dry_run: bool,
        /// Also those that have named checkpoints
        #[arg(long)]
        include_checkpoints: bool,
    },
    /// Write a run, with all its forks, to one portable file
    Export(ExportArguments),
    /// Import exports as stored runs
    Import {
        /// Files from `flowstep runs export`
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
}

#[derive(Args)]
pub struct ExportArguments {
    /// An OpenAdapt run directory, a run's id, or `last`
    pub run: PathBuf,
    /// The file to write, such as monday.flowstep
    pub file: PathBuf,
    /// The program of a run directory [default: found in nearby directories]
    #[arg(long, value_name = "DIR")]
    pub bundle: Option<PathBuf>,
    /// Leave out the screenshots
    #[arg(long)]
    pub no_frames: bool,
    /// Leave out all that was given, typed, seen or stored, the screenshots, and the program's texts
    #[arg(long)]
    pub no_values: bool,
}

#[derive(Args)]
pub struct DebugArguments {
    /// A program, an OpenAdapt run directory, a run's id, or `last`; or directories of runs
    #[arg(value_name = "TARGET")]
    pub targets: Vec<PathBuf>,
    /// The program of a run directory [default: found in nearby directories]
    #[arg(long, value_name = "DIR")]
    pub bundle: Option<PathBuf>,
    #[command(flatten)]
    pub showing: SessionFlags,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub struct HealFlags {
    /// Afterwards, write the bundle with the run's heals to this new directory
    #[arg(long, value_name = "DIR")]
    pub save_healed_to: Option<PathBuf>,
}

#[derive(Args)]
pub struct SessionFlags {
    /// Run debugger commands without the interface, then exit
    #[arg(short = 'x', long = "execute", value_name = "COMMAND; COMMAND")]
    pub script: Option<String>,
    /// dark, light, high-contrast, or a theme's file [default: $FLOWSTEP_THEME, else that of config.toml, else dark]
    #[arg(long, value_name = "NAME")]
    pub theme: Option<String>,
}
