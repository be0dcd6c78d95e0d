//! Reads the running containers from their monitors' arguments and from the engines' files, and
//! reads what scripts ask of the engines.
//!
//! No engine's socket is asked, since an engine in trouble does not answer. The files also hold the
//! containers' environments, of which nothing is kept. What cannot be read is left unknown.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::collect::files::host_paths::{changed_at, if_present, on_host, read_regular};
use crate::collect::files::searches::SCRIPT_LIMIT;
use crate::collect::process::cmdline::read_command_line;
use crate::host::known_programs::OCI_MONITORS;
use crate::host::shell::{expand_script, option_value};
use crate::host::{Container, ContainerCommand, Dockerd, Host, Pid};
use crate::text::Text;

const FILE_LIMIT: u64 = 4 << 20;

/// The processes from which the containers are found.
#[derive(Clone, Hash)]
pub struct EngineProcesses {
    /// Each monitor with its oldest child, and with the UID that runs the monitor.
    monitors: Vec<(Pid, Pid, u32)>,
    /// Each Docker daemon with the UID that runs it.
    dockerds: Vec<(Pid, u32)>,
}

impl EngineProcesses {
    pub fn find(host: &Host) -> Self {
        let monitors = host.pids_named(|name| OCI_MONITORS.contains(name.bytes()));
        let monitors = monitors.into_iter().filter_map(|monitor| {
            let children = host.children(monitor).iter().copied();
            let init = children.min_by_key(|pid| host.stat(*pid).map(|stat| stat.start_time))?;
            Some((monitor, init, host.stat(monitor)?.uid))
        });
        let dockerds = host.dockerds().into_iter();
        let dockerds = dockerds.filter_map(|pid| Some((pid, host.stat(pid)?.uid)));
        Self { monitors: monitors.collect(), dockerds: dockerds.collect() }
    }
}

/// The settings of daemon.json that matter here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct DaemonJson {
    live_restore: bool,
    #[serde(alias = "graph")]
    data_root: Option<String>,
}

/// The parts of a container's config.v2.json and hostconfig.json that matter here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct DockerFile {
    name: String,
    /// Whether a swarm runs the container, and replaces it whenever it is gone.
    managed: bool,
    labels: Option<BTreeMap<String, String>>,
    config: Option<Box<DockerFile>>,
    restart_policy: Option<Box<DockerFile>>,
}

/// The part of an OCI bundle's config.json that names a container of containerd.
#[derive(Deserialize)]
struct Bundle {
    annotations: BTreeMap<String, String>,
}

/// Returns the running containers, in the order of their monitors' PIDs.
pub fn read_containers(processes: &EngineProcesses) -> Vec<Container> {
    let dockerds_of = |uid| processes.dockerds.iter().filter(move |it| it.1 == uid).map(|it| it.0);
    let dockerds: Vec<(Dockerd, PathBuf)> = dockerds_of(0).map(read_dockerd).collect();
    let containers = processes.monitors.iter().filter_map(|&(monitor, init, uid)| {
        let arguments = read_arguments(monitor);
        let mut container = Container { monitor, init, ..identify(&arguments)? };
        // Any user can give a process a monitor's name and arguments, so only root's lead to files.
        match (container.client.as_str(), uid) {
            ("docker", 0) => add_docker_files(&mut container, &dockerds),
            ("docker", _) => {
                let rootless = |pid| Dockerd { pid, has_live_restore: None, configured_at: None };
                container.dockerd = dockerds_of(uid).next().map(rootless);
            }
            ("ctr", 0) => container.name = bundle_name(monitor).unwrap_or(container.name),
            _ => {}
        }
        Some(container)
    });
    containers.collect()
}

/// Returns the calls of an engine's client in the script at `path`. Anything but a script has none.
pub fn read_container_commands(path: &Text) -> io::Result<Vec<ContainerCommand>> {
    let path = on_host(path.path());
    if !if_present(path.metadata())?.is_some_and(|file| file.is_file()) {
        return Ok(Vec::new());
    }
    let bytes = read_regular(&path, SCRIPT_LIMIT)?.bytes;
    if bytes.contains(&0) {
        return Ok(Vec::new());
    }
    Ok(ContainerCommand::find_all(&expand_script(&String::from_utf8_lossy(&bytes))))
}

/// Returns what a monitor's arguments say about its container.
fn identify(arguments: &[String]) -> Option<Container> {
    let option = |name| option_value(arguments, &[name]);
    let is_docker_id =
        |word: &&str| word.len() == 64 && word.bytes().all(|it| it.is_ascii_hexdigit());
    let (client, id) = match (option("-namespace"), option("-id")) {
        _ if arguments.first()?.ends_with("conmon") => ("podman", option("-c")?),
        (Some("moby"), Some(id)) => ("docker", Some(id).filter(is_docker_id)?),
        (Some(_), Some(id)) => ("ctr", id),
        // An old shim has the ID only as an operand, or at the end of its directory.
        _ => {
            let mut last_parts = arguments.iter().filter_map(|word| word.rsplit('/').next());
            ("docker", last_parts.find(is_docker_id)?)
        }
    };
    let unnamed = if is_docker_id(&id) { &id[..Container::SHORT_ID_LENGTH] } else { id };
    let name = option("-n").filter(|_| client == "podman").unwrap_or(unnamed);
    Some(Container {
        id: id.into(),
        name: name.into(),
        client: client.into(),
        ..Container::default()
    })
}

fn add_docker_files(container: &mut Container, dockerds: &[(Dockerd, PathBuf)]) {
    let default_root = [(None, Path::new("/var/lib/docker"))];
    let roots = dockerds.iter().map(|(dockerd, root)| (Some(dockerd), root.as_path()));
    for (dockerd, root) in roots.chain(default_root) {
        let directory = root.join("containers").join(container.id.path());
        let Some(file) = read_json::<DockerFile>(&directory.join("config.v2.json")) else {
            continue;
        };
        container.name = file.name.trim_start_matches('/').into();
        container.dockerd = dockerd.cloned();
        let labels = file.config.and_then(|config| config.labels).unwrap_or_default();
        let label = |key: &str| labels.get(key).map(|value| Text::from(value.as_str()));
        container.compose_project = label("com.docker.compose.project").map(|project| {
            (project, label("com.docker.compose.project.working_dir").unwrap_or_default())
        });
        let host_config = read_json::<DockerFile>(&directory.join("hostconfig.json"));
        container.restart_policy = host_config.map(|config| match config.restart_policy {
            _ if file.managed => "always".into(),
            Some(policy) if !policy.name.is_empty() => policy.name.into(),
            _ => "no".into(),
        });
        return;
    }
    // Only root can read those files, and most hosts have one daemon.
    container.dockerd = dockerds.first().map(|(dockerd, _)| dockerd.clone());
}

/// Returns a Docker daemon's settings, and the directory that holds its containers' files.
fn read_dockerd(pid: Pid) -> (Dockerd, PathBuf) {
    let arguments = read_arguments(pid);
    // A daemon from a snap has mounts of its own, which only root can look at.
    let own_root = PathBuf::from(format!("/proc/{pid}/root"));
    let root = if own_root.exists() { own_root } else { "/".into() };
    let inside = |path: &str| root.join(path.trim_start_matches('/'));

    let path =
        inside(option_value(&arguments, &["--config-file"]).unwrap_or("/etc/docker/daemon.json"));
    let settings: Option<DaemonJson> = match if_present(read_regular(&path, FILE_LIMIT)) {
        Ok(Some(file)) if !file.bytes.trim_ascii().is_empty() => {
            serde_json::from_slice(&file.bytes).ok()
        }
        Ok(_) => Some(DaemonJson::default()),
        Err(_) => None,
    };
    let data_root = option_value(&arguments, &["--data-root", "-g"])
        .or(settings.as_ref().and_then(|settings| settings.data_root.as_deref()));

    let has_flag =
        arguments.iter().any(|it| ["--live-restore", "--live-restore=true"].contains(&it.as_str()));
    let dockerd = Dockerd {
        pid,
        has_live_restore: if has_flag {
            Some(true)
        } else {
            settings.as_ref().map(|it| it.live_restore)
        },
        configured_at: path
            .metadata()
            .ok()
            .filter(|_| !has_flag)
            .and_then(|file| changed_at(&file)),
    };
    (dockerd, inside(data_root.unwrap_or("/var/lib/docker")))
}

/// Returns the name that nerdctl or Kubernetes has noted in the bundle, which is the shim's working
/// directory.
fn bundle_name(shim: Pid) -> Option<Text> {
    let bundle: Bundle = read_json(Path::new(&format!("/proc/{shim}/cwd/config.json")))?;
    let keys = ["nerdctl/name", "io.kubernetes.cri.sandbox-name"];
    keys.iter().find_map(|key| bundle.annotations.get(*key)).map(|name| name.as_str().into())
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&read_regular(path, FILE_LIMIT).ok()?.bytes).ok()
}

fn read_arguments(pid: Pid) -> Vec<String> {
    let command = read_command_line(&mut Vec::new(), &format!("/proc/{pid}")).unwrap_or_default();
    command.args().map(|argument| Text::from(argument).as_str().to_owned()).collect()
}
