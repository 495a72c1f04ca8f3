//! The steps of a launch that only Linux has. They too run between `fork` and `exec`.

use std::ffi::CStr;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::ptr::null;

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType};
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{self, CapabilitySet, LinkNameSpaceType};

use super::errno::check;
use super::plan::{JoinedNetwork, Launch, OwnNetwork, STAGING_DIR, StagedMount};

impl Launch {
    pub(super) fn confine(&self) -> io::Result<()> {
        // Best effort: when the machine's memory runs out, let a job be killed rather than the server.
        let _ = write_file(c"/proc/self/oom_score_adj", b"1000");
        if let Some(network) = &self.network {
            network.enter()?;
        }
        if let Some(network) = &self.joined {
            network.enter()?;
        }
        if let Some(user) = self.user {
            self.stage()?;
            // SAFETY: no pointer is read, since the list of groups is empty.
            check(unsafe { libc::setgroups(0, null()) | libc::setgid(user) | libc::setuid(user) })?;
        }
        // Whatever started the server may have left it descriptors that are not close-on-exec. Needs Linux 5.11.
        // SAFETY: this only sets a flag on descriptors.
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
        // Last, because a change of user clears it.
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    }

    fn stage(&self) -> io::Result<()> {
        unshare(libc::CLONE_NEWNS)?;
        // First, so that the host sees none of what follows.
        mount(c"none", c"/", c"", libc::MS_REC | libc::MS_SLAVE)?;
        mount(c"tmpfs", STAGING_DIR, c"tmpfs", 0)?;
        for StagedMount { source, target, is_folder } in &self.staged {
            if *is_folder {
                rustix::fs::mkdir(&**target, Mode::RWXU)?;
            } else {
                rustix::fs::open(&**target, OFlags::CREATE | OFlags::WRONLY, Mode::RUSR)?;
            }
            mount(source, target, c"", libc::MS_BIND | libc::MS_REC)?;
        }
        Ok(())
    }
}

impl OwnNetwork {
    fn enter(&self) -> io::Result<()> {
        if let Some([users, groups]) = &self.maps {
            unshare(libc::CLONE_NEWUSER)?;
            write_file(c"/proc/self/setgroups", b"deny")?;
            write_file(c"/proc/self/uid_map", users.as_bytes())?;
            write_file(c"/proc/self/gid_map", groups.as_bytes())?;
        }
        unshare(libc::CLONE_NEWNET)
    }
}

impl JoinedNetwork {
    fn enter(&self) -> io::Result<()> {
        if let Some(owner) = &self.owner {
            thread::move_into_link_name_space(owner.as_fd(), Some(LinkNameSpaceType::User))?;
            // Of a plain user's capabilities, only ambient ones survive `exec`.
            let mut capabilities = thread::capabilities(None)?;
            capabilities.inheritable = CapabilitySet::NET_ADMIN;
            thread::set_capabilities(None, capabilities)?;
            thread::configure_capability_in_ambient_set(CapabilitySet::NET_ADMIN, true)?;
        }
        thread::move_into_link_name_space(self.network.as_fd(), Some(LinkNameSpaceType::Network))?;
        for _ in 0..self.sockets {
            let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
            let descriptors = [socket.as_fd()];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
            rustix::net::sendmsg(&self.sender, &[IoSlice::new(&[0])], &mut control, SendFlags::DONTWAIT)?;
        }
        Ok(())
    }
}

fn unshare(namespace: libc::c_int) -> io::Result<()> {
    // SAFETY: it takes no pointer, and the table of descriptors is not among what we unshare.
    check(unsafe { libc::unshare(namespace) })
}

fn mount(source: &CStr, target: &CStr, kind: &CStr, flags: libc::c_ulong) -> io::Result<()> {
    // SAFETY: the strings end in NUL, and the options may be null.
    check(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, null()) })
}

fn write_file(path: &CStr, contents: &[u8]) -> io::Result<()> {
    rustix::io::write(rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, contents)?;
    Ok(())
}
