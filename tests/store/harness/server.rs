use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{PATIENCE, S3, eventually};

pub const USER: &str = "tester";
pub const PASSWORD: &str = "not-a-secret";

/// A scratch directory that holds drives `d1`, `d2`, …, and outlasts any one server.
#[derive(Clone)]
pub struct Site {
    directory: Arc<TempDir>,
    runs: Arc<AtomicUsize>,
    pub variables: Vec<(&'static str, String)>,
    /// A command that the server is run under.
    pub wrapper: String,
}

pub struct Server {
    site: Site,
    line: String,
    child: Child,
    log: PathBuf,
    pub url: String,
    pub s3: S3,
}

/// Ends a command that hangs, so that its test fails.
fn finish(command: &mut Command) -> Output {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (pid, (_running, ended)) = (Pid::from_child(&child), mpsc::channel::<()>());
    std::thread::spawn(move || {
        if ended.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
            let _ = kill_process(pid, Signal::KILL);
        }
    });
    child.wait_with_output().unwrap()
}

impl Site {
    pub fn new() -> Self {
        let directory = Arc::new(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let variables = vec![("SHARDWELL_ROOT_USER", USER.into()), ("SHARDWELL_ROOT_PASSWORD", PASSWORD.into())];
        Self { directory, runs: Arc::default(), variables, wrapper: String::new() }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn drive(&self, number: usize) -> PathBuf {
        self.path(format!("d{number}"))
    }

    /// Like unplugging the drives: their directories go, and keep their content.
    pub fn take_out(&self, drives: impl IntoIterator<Item = usize>) {
        drives.into_iter().for_each(|n| fs::rename(self.drive(n), self.path(format!("out{n}"))).unwrap());
    }

    pub fn put_back(&self, drives: impl IntoIterator<Item = usize>) {
        drives.into_iter().for_each(|n| fs::rename(self.path(format!("out{n}")), self.drive(n)).unwrap());
    }

    /// Like swapping the drives for blank ones.
    pub fn replace(&self, drives: impl IntoIterator<Item = usize>) {
        for number in drives {
            let old = self.path(format!("old{}", self.runs.fetch_add(1, Relaxed)));
            fs::rename(self.drive(number), old).unwrap();
            fs::create_dir(self.drive(number)).unwrap();
        }
    }

    pub fn copy_directory(&self, from: &str, to: &str) {
        super::run(&format!("cp -a {} {}", self.path(from).display(), self.path(to).display()));
    }

    pub fn shard_files(&self, drive: usize) -> Vec<PathBuf> {
        let children = |path| fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path());
        children(self.drive(drive).join("shards")).flat_map(children).collect()
    }

    pub fn shard_bytes(&self, drive: usize) -> u64 {
        self.shard_files(drive).iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    }

    pub fn command(&self, line: &str) -> Command {
        let wrapper = self.wrapper.split_whitespace().filter(|_| line.starts_with("serve"));
        let mut words = wrapper.chain([env!("CARGO_BIN_EXE_shardwell")]).chain(line.split_whitespace());
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.directory.path()).env_clear();
        command.env("XDG_STATE_HOME", self.path("state")).env("SHARDWELL_ADDRESS", "127.0.0.1:0");
        command.envs(self.variables.clone());
        command
    }

    /// What a command that must fail says.
    pub fn refusal(&self, line: &str) -> String {
        let Output { status, stderr, .. } = finish(&mut self.command(line));
        assert!(!status.success(), "`{line}` succeeded");
        String::from_utf8(stderr).unwrap()
    }

    /// What a command that needs no server prints.
    pub fn output(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = finish(&mut self.command(line));
        assert!(status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// The paths in the catalog's directories of these drives whose names start so.
    pub fn catalog_files(&self, drives: impl IntoIterator<Item = usize>, start: &str) -> Vec<PathBuf> {
        let entries = drives.into_iter().flat_map(|drive| fs::read_dir(self.drive(drive).join("catalog"))).flatten();
        let wanted = entries.flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
        wanted.map(|entry| entry.path()).collect()
    }

    /// Returns once the server listens, which it does before its store is open.
    pub async fn launch(&self, line: &str) -> Server {
        let log = self.path(format!("log{}", self.runs.fetch_add(1, Relaxed)));
        let child = self.command(&format!("serve {line}")).stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
        let s3 = S3::new("http://127.0.0.1:0", None);
        let mut server = Server { site: self.clone(), line: line.into(), child, log, url: String::new(), s3 };
        server.url = server.await_log("listening on ").await.trim_end_matches(['"', '}']).into();
        if server.url.starts_with("http:") {
            server.s3 = S3::new(&server.url, None);
        }
        server
    }

    pub async fn start(&self, line: &str) -> Server {
        let mut server = self.launch(line).await;
        server.await_log("INFO ready").await;
        server
    }
}

impl Deref for Server {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Server {
    /// A new store with the bucket that `S3` works in.
    pub async fn new(line: &str) -> Self {
        let server = Site::new().start(line).await;
        server.s3.call("PUT /bucket").await.expect(200);
        server
    }

    pub async fn small() -> Self {
        Self::new("d{1...4}").await
    }

    /// With one drive, for what is not about drives.
    pub async fn tiny() -> Self {
        Self::new("d1").await
    }

    /// A client for a new user. `flags` are those of `user add`.
    pub fn user(&self, name: &str, flags: &str) -> S3 {
        self.client_for(&self.json(&format!("user add {name} {flags}")))
    }

    /// For what `user add` or `key add` printed.
    pub fn client_for(&self, key: &Value) -> S3 {
        S3::with_key(&self.url, key["access_key"].as_str().unwrap(), key["secret_key"].as_str().unwrap(), None)
    }

    /// A user with one policy, which has these statements.
    pub fn user_with(&self, name: &str, statements: Value) -> S3 {
        fs::write(self.path("policy.json"), super::policy(statements)).unwrap();
        self.text(&format!("policy set {name} policy.json"));
        self.user(name, &format!("--policy {name}"))
    }

    /// Whether any file of the drives has these bytes.
    pub fn has_on_disk(&self, drives: usize, bytes: &str) -> bool {
        let grep = Command::new("grep").args(["-rqaF", bytes]).args((1..=drives).map(|n| self.drive(n))).status();
        grep.unwrap().success()
    }

    /// Restarts with another value of a variable, or none.
    pub async fn restart_with(&mut self, name: &'static str, value: Option<&str>) {
        self.site.variables.retain(|(own, _)| *own != name);
        self.site.variables.extend(value.map(|value| (name, value.into())));
        self.restart().await;
    }

    /// For unsigned requests to the second port.
    pub fn console(&self) -> S3 {
        S3::new(self.log().split_once("the console is at ").unwrap().1.split(['\n', '"']).next().unwrap(), None)
    }

    /// With the test key for the other store.
    pub fn with_remote(&self, line: &str) -> Command {
        let mut command = self.command(line);
        for role in ["SOURCE", "TARGET"] {
            command
                .env(format!("SHARDWELL_{role}_ACCESS_KEY"), USER)
                .env(format!("SHARDWELL_{role}_SECRET_KEY"), PASSWORD);
        }
        command.env("SHARDWELL_ENDPOINT", &self.url);
        command
    }

    /// Whether it succeeded, and the JSON that it printed either way. It may take its time, and blocks no task.
    pub async fn attempt(&self, line: &str) -> (bool, Value) {
        let mut command = self.with_remote(&format!("{line} --json"));
        let Output { status, stdout, stderr } =
            tokio::task::spawn_blocking(move || finish(&mut command)).await.unwrap();
        let said = String::from_utf8_lossy(&stderr).into_owned();
        (status.success(), serde_json::from_slice(&stdout).unwrap_or(said.into()))
    }

    pub async fn succeed(&self, line: &str) -> Value {
        let (has_succeeded, report) = self.attempt(line).await;
        assert!(has_succeeded, "`{line}` failed: {report:#}");
        report
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// The rest of the first line that has `text`.
    pub async fn await_log(&mut self, text: &str) -> String {
        let rest = |log: &str| Some(log.split_once(text)?.1.split_once('\n')?.0.to_owned());
        eventually(text, async || self.child.try_wait().unwrap().is_some() || rest(&self.log()).is_some()).await;
        rest(&self.log()).unwrap_or_else(|| panic!("the server ended before it said {text:?}"))
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    pub async fn exit_status(&mut self) -> ExitStatus {
        eventually("the exit", async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap()
    }

    pub async fn restart(&mut self) {
        self.kill();
        *self = self.site.start(&self.line).await;
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// `kind` is a line of the process's status, such as `RssAnon`.
    pub fn memory_mib(&self, kind: &str) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let (_, rest) = status.split_once(&format!("{kind}:")).unwrap();
        rest.split_whitespace().next().unwrap().parse::<usize>().unwrap() / 1024
    }

    pub fn peak_memory_mib(&self) -> usize {
        self.memory_mib("VmHWM")
    }

    pub fn text(&self, line: &str) -> String {
        let output = finish(self.command(line).env("SHARDWELL_ENDPOINT", &self.url));
        assert!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json"))).unwrap()
    }

    /// What `check` reports, whether or not it finds faults.
    pub fn check(&self) -> Value {
        let Output { status, stdout, stderr } =
            finish(self.command("check --json").env("SHARDWELL_ENDPOINT", &self.url));
        let report: Value =
            serde_json::from_slice(&stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&stderr)));
        assert_eq!(report["is_sound"], status.success());
        report
    }

    #[track_caller]
    pub fn assert_sound(&self) {
        let report = self.check();
        assert_eq!(report["is_sound"], true, "{report:#}");
    }

    pub fn refusal(&self, line: &str) -> String {
        self.site.refusal(&format!("{line} --endpoint {}", self.url))
    }

    pub fn status(&self) -> Value {
        self.json("status")
    }

    /// The numbers of the drives whose status has `field` equal to `value`.
    pub fn drives_where(&self, field: &str, value: impl Into<Value>) -> Vec<usize> {
        let (status, value) = (self.status(), value.into());
        let drives = status["drives"].as_array().unwrap().iter().filter(|drive| drive[field] == value);
        drives.map(|drive| drive["path"].as_str().unwrap().rsplit_once("/d").unwrap().1.parse().unwrap()).collect()
    }

    pub async fn await_offline(&self, count: usize) {
        eventually(&format!("{count} drives offline"), async || self.drives_where("state", "offline").len() == count)
            .await;
    }

    pub async fn await_health(&self, health: &str) {
        eventually(health, async || self.status()["health"] == health).await;
    }

    pub async fn await_mirrors(&self) {
        let has_all = |status: Value| status["catalog"]["mirrors"] == status["catalog"]["wanted_mirrors"];
        eventually("all mirrors", async || has_all(self.status())).await;
    }

    /// Has the open chunks sealed, by changing a setting that does not matter.
    pub fn end_epoch(&self) {
        self.text(&format!("config set upload.keep {}d", 7 + self.runs.fetch_add(1, Relaxed)));
    }

    pub async fn await_sealed(&self, key: &str) {
        self.end_epoch();
        eventually("the seal", async || self.extent(key)["version"] != 1).await;
    }

    pub async fn await_idle(&self) {
        eventually("no work is left", async || self.status()["work"] == serde_json::json!([])).await;
    }

    /// Swaps the drives for blank ones, and waits until those have been rebuilt.
    pub async fn wipe(&self, drives: impl IntoIterator<Item = usize> + Clone) {
        self.replace(drives.clone());
        let is_formatted = |number| self.drive(number).join("shardwell.json").exists();
        eventually("the format", async || drives.clone().into_iter().all(is_formatted)).await;
        self.await_health("healthy").await;
    }

    /// The keys in the trash.
    pub fn trashed(&self, scope: &str) -> Vec<String> {
        let entries = self.json(&format!("trash list {scope}"));
        entries.as_array().unwrap().iter().map(|entry| entry["key"].as_str().unwrap().into()).collect()
    }

    pub async fn await_nothing_stored(&self, drives: usize) {
        eventually("every chunk is dropped", async || self.status()["chunks"]["total"] == 0).await;
        eventually("every shard is collected", async || (1..=drives).all(|drive| self.shard_files(drive).is_empty()))
            .await;
        assert_eq!(["objects", "live_bytes", "trash_bytes"].map(|total| self.status()[total].clone()), [0, 0, 0]);
    }

    /// The first extent of an object.
    pub fn extent(&self, key: &str) -> Value {
        self.json(&format!("object info bucket/{key}"))["parts"][0].take()
    }

    pub fn layout(&self, key: &str) -> String {
        let extent = self.extent(key);
        format!("{}+{}", extent["data"], extent["parity"])
    }

    pub fn shard_file(&self, key: &str, index: usize) -> PathBuf {
        self.extent(key)["shards"][index]["file"].as_str().unwrap().into()
    }

    pub fn shards_in_state(&self, key: &str, state: &str) -> usize {
        self.extent(key)["shards"].as_array().unwrap().iter().filter(|shard| shard["state"] == state).count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("{}\n{}", self.url, self.log());
        }
    }
}
