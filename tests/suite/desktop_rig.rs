//! A private X11 desktop with a GTK form, which can be reached through AT-SPI, OpenAdapt's agent or xrdp.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use flowstep::services::tls::CertificatePin;
use rustix::process::{Pid, Signal, kill_process_group};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::support::{ProcessOutput, Sandbox, get_project_path, wait_until};

pub const LINUX_BACKEND: &str = "kind: linux, linux_app: stockroom, linux_window_title: Stockroom";

pub struct DesktopRig {
    pub sandbox: Sandbox,
    environment: Vec<(&'static str, String)>,
    processes: Vec<Child>,
}

fn find_free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl DesktopRig {
    /// `faults` are switches of `tests/desktop/form_app.py`. The sandbox gets the program beside that file.
    pub fn start_desktop(sandbox: Sandbox, faults: &[&str]) -> Self {
        let directory = sandbox.get_path("").display().to_string();
        let environment =
            [("XDG_RUNTIME_DIR", &*directory), ("XDG_SESSION_TYPE", "x11"), ("GSETTINGS_BACKEND", "memory")];
        let environment = environment.map(|(name, value)| (name, value.to_owned())).to_vec();
        let mut rig = Self { sandbox, environment, processes: Vec::new() };
        let display = rig.start_and_read_line("Xvfb -displayfd 1 -screen 0 1280x800x24 -nolisten tcp -noreset");
        rig.environment.push(("DISPLAY", format!(":{display}")));
        let bus = rig
            .start_and_read_line(&format!("dbus-daemon --session --print-address --address=unix:path={directory}/bus"));
        rig.environment.push(("DBUS_SESSION_BUS_ADDRESS", bus));
        rig.start_and_read_line("openbox --sm-disable --startup 'echo ready'");
        let script = get_project_path("tests/desktop/form_app.py");
        rig.start_and_read_line(&format!("python3 {script:?} notes.db {}", faults.join(" ")));
        rig.sandbox.write_file("program.yaml", std::fs::read(get_project_path("tests/desktop/program.yaml")).unwrap());
        rig.write_deployment(LINUX_BACKEND);
        rig
    }

    fn configure_command<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.envs(self.environment.clone()).env_remove("AT_SPI_BUS_ADDRESS").env_remove("NO_AT_BRIDGE")
    }

    fn build_command(&self, command_line: &str) -> Command {
        let words = shell_words::split(command_line).unwrap();
        let mut command = Command::new(&words[0]);
        self.configure_command(&mut command).args(&words[1..]).current_dir(self.sandbox.get_path(""));
        command.stderr(Stdio::null());
        command
    }

    /// Starts a program in a process group of its own, which ends with the rig.
    pub fn start_program(&mut self, command_line: &str) -> &mut Child {
        let child = self.build_command(command_line).stdout(Stdio::piped()).process_group(0).spawn();
        self.processes.push(child.unwrap_or_else(|error| panic!("{command_line}: {error}")));
        self.processes.last_mut().unwrap()
    }

    fn start_and_read_line(&mut self, command_line: &str) -> String {
        let stdout = self.start_program(command_line).stdout.as_mut().unwrap();
        let line = BufReader::new(stdout).lines().next().unwrap_or_else(|| panic!("{command_line} did not start"));
        line.unwrap()
    }

    pub fn run_tool(&self, command_line: &str) {
        assert!(self.build_command(command_line).output().unwrap().status.success(), "{command_line}");
    }

    /// `backend` has the entries of that section, in flow style.
    pub fn write_deployment(&self, backend: &str) {
        let effects = json!({"kind": "sql", "sqlite_database": "notes.db", "sql_query": "SELECT * FROM notes"});
        self.sandbox.write_file("deploy.yaml", format!("backend: {{{backend}}}\neffects: {effects}\n"));
    }

    fn create_certificate(&self) -> CertificatePin {
        self.run_tool(
            "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=desktop -keyout key.pem -out cert.pem",
        );
        CertificatePin::from_certificate(&CertificateDer::from_pem_file(self.sandbox.get_path("cert.pem")).unwrap())
    }

    /// Returns the backend's entries.
    pub fn start_agent(&mut self) -> String {
        let pin = self.create_certificate().format_hex();
        let script = get_project_path("tests/desktop/windows_agent.py");
        let port = self.start_and_read_line(&format!("python3 {script:?} qzx71wvk cert.pem key.pem"));
        format!("kind: windows, agent_url: 'https://127.0.0.1:{port}', agent_token: qzx71wvk, agent_tls_pin: '{pin}'")
    }

    fn start_server(&mut self, command_line: &str, port: u16) {
        self.start_program(command_line);
        wait_until(|| TcpStream::connect(("127.0.0.1", port)).ok());
    }

    /// Returns the backend's entries.
    pub fn start_remote_desktop(&mut self) -> String {
        self.create_certificate();
        let vnc_port = find_free_port();
        let vnc_flags = "-listen 127.0.0.1 -no6 -rfbportv6 -1 -passwd qzx71wvk -forever -shared -nocursor -nonap -sb 0";
        self.start_server(&format!("x11vnc -rfbport {vnc_port} {vnc_flags} -nowf -noscr -wait 20 -defer 5"), vnc_port);
        let (port, directory) = (find_free_port(), self.sandbox.get_path("").display().to_string());
        let settings = format!(
            "[Globals]\nini_version=1\nfork=true\nport=tcp://127.0.0.1:{port}\ntcp_nodelay=true\nsecurity_layer=tls\n\
             certificate={directory}/cert.pem\nkey_file={directory}/key.pem\nssl_protocols=TLSv1.2, TLSv1.3\n\
             autorun=desktop\nhidelogwindow=true\nbitmap_compression=true\nmax_bpp=32\nuse_fastpath=both\n\
             [Logging]\nLogFile={directory}/xrdp.log\nEnableSyslog=false\n\
             [desktop]\nname=desktop\nlib=libvnc.so\nip=127.0.0.1\nport={vnc_port}\nusername=na\npassword=qzx71wvk\n"
        );
        let settings_file = self.sandbox.write_file("xrdp.ini", settings);
        self.start_server(&format!("/usr/sbin/xrdp --nodaemon --config {settings_file:?}"), port);
        format!("kind: rdp, rdp_host: 127.0.0.1, rdp_port: {port}, rdp_username: clerk, rdp_password: qzx71wvk")
    }

    pub fn run_flowstep(&self, arguments: &[&str]) -> ProcessOutput {
        // A pinned certificate replaces the CA bundle, so a missing one must not matter.
        let mut process = self.sandbox.build_process(arguments);
        self.configure_command(process.env("REQUESTS_CA_BUNDLE", "missing.pem")).output().unwrap().into()
    }

    /// Runs the program, and returns the `cause` of its halt, or null.
    pub fn run_program(&self, flags: &[&str]) -> Value {
        let output =
            self.run_flowstep(&[&["run", "program.yaml", "--config", "deploy.yaml", "--again"], flags].concat());
        assert!(output.exit_code < 2, "{}", output.stderr);
        self.run_flowstep(&["why", "last", "--json"]).parse_json()["cause"].clone()
    }

    /// Runs `script` on `target`, and returns the result of its last command.
    pub fn run_script(&self, target: &str, script: &str) -> Value {
        let output = self.run_flowstep(&["debug", target, "--config", "deploy.yaml", "--json", "-x", script]);
        let replies: Vec<Value> = output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(replies.iter().all(|reply| reply["ok"] == true), "{}", output.stdout);
        replies.last().unwrap_or_else(|| panic!("{}", output.stderr)).clone()
    }

    fn query_column(&self, query: &str) -> Vec<String> {
        let connection = rusqlite::Connection::open(self.sandbox.get_path("notes.db")).unwrap();
        let mut statement = connection.prepare(query).unwrap();
        statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    /// Returns each stored note as `ITEM: NOTE`.
    pub fn list_notes(&self) -> Vec<String> {
        self.query_column("SELECT item || ': ' || note FROM notes")
    }

    pub fn list_presses(&self) -> Vec<String> {
        self.query_column("SELECT id FROM presses")
    }
}

impl Drop for DesktopRig {
    fn drop(&mut self) {
        for process in self.processes.iter_mut().rev() {
            // The group may have ended already.
            let _ = kill_process_group(Pid::from_child(process), Signal::TERM);
            process.wait().unwrap();
        }
    }
}
