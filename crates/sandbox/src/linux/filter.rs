//! Builds seccomp filters that hold for 32-bit x86 programs too. seccompiler's own would kill them.

use std::collections::BTreeMap;

use seccompiler::{BackendError, BpfProgram, SeccompAction, SeccompFilter, SeccompRule};

/// The system calls to act on, each with the cases in which to, or with none if it is always.
pub(super) type Rules = BTreeMap<i64, Vec<SeccompRule>>;

/// `AUDIT_ARCH_I386`.
const I386: u32 = 0x4000_0003;
/// From this number on, system calls have the same numbers everywhere.
const FIRST_SHARED: i64 = 424;

/// Stands for the `socketcall` of 32-bit programs, which 64-bit ones lack.
pub(super) const SOCKETCALL: i64 = 0x3fff_ffff;

/// Each 32-bit call that a filter may name, and the 64-bit call that takes the same arguments.
#[cfg(target_arch = "x86_64")]
const ALIASES: &[(i64, i64)] = &[
    (102, SOCKETCALL),
    (5, libc::SYS_open),
    (8, libc::SYS_creat),
    (9, libc::SYS_link),
    (10, libc::SYS_unlink),
    (14, libc::SYS_mknod),
    (15, libc::SYS_chmod),
    (16, libc::SYS_lchown),
    (30, libc::SYS_utime),
    (38, libc::SYS_rename),
    (39, libc::SYS_mkdir),
    (40, libc::SYS_rmdir),
    (83, libc::SYS_symlink),
    (92, libc::SYS_truncate),
    (94, libc::SYS_fchmod),
    (95, libc::SYS_fchown),
    (182, libc::SYS_chown),
    (193, libc::SYS_truncate),
    (198, libc::SYS_lchown),
    (207, libc::SYS_fchown),
    (212, libc::SYS_chown),
    (226, libc::SYS_setxattr),
    (227, libc::SYS_lsetxattr),
    (228, libc::SYS_fsetxattr),
    (235, libc::SYS_removexattr),
    (236, libc::SYS_lremovexattr),
    (237, libc::SYS_fremovexattr),
    (252, libc::SYS_exit_group),
    (271, libc::SYS_utimes),
    (288, libc::SYS_keyctl),
    (295, libc::SYS_openat),
    (296, libc::SYS_mkdirat),
    (297, libc::SYS_mknodat),
    (298, libc::SYS_fchownat),
    (299, libc::SYS_futimesat),
    (301, libc::SYS_unlinkat),
    (302, libc::SYS_renameat),
    (303, libc::SYS_linkat),
    (304, libc::SYS_symlinkat),
    (306, libc::SYS_fchmodat),
    (320, libc::SYS_utimensat),
    (345, libc::SYS_sendmmsg),
    (353, libc::SYS_renameat2),
    (359, libc::SYS_socket),
    (360, libc::SYS_socketpair),
    (361, libc::SYS_bind),
    (362, libc::SYS_connect),
    (363, libc::SYS_listen),
    (369, libc::SYS_sendto),
    (370, libc::SYS_sendmsg),
    (412, libc::SYS_utimensat),
];
#[cfg(not(target_arch = "x86_64"))]
const ALIASES: &[(i64, i64)] = &[];

pub(super) fn build(rules: Rules, action: SeccompAction) -> Result<BpfProgram, BackendError> {
    let compile = |rules| {
        let architecture = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new(rules, SeccompAction::Allow, action.clone(), architecture)?.try_into()
    };
    let aliased = ALIASES
        .iter()
        .filter_map(|(own, native)| Some((*own, rules.get(native)?.clone())));
    let mut of_i386 = Rules::from_iter(aliased);
    of_i386.extend(
        rules
            .range(FIRST_SHARED..)
            .map(|(call, cases)| (*call, cases.clone())),
    );
    let mut program: BpfProgram = compile(rules)?;
    if ALIASES.is_empty() {
        return Ok(program);
    }
    // A program loads the architecture, compares it, and kills the process if it is another. In
    // place of that, the first program jumps to the second.
    let mut second: BpfProgram = compile(of_i386)?;
    second[1].k = I386;
    program[2].code = (libc::BPF_JMP | libc::BPF_JA) as u16;
    program[2].k = program.len() as u32 - 3;
    program.extend(second);
    Ok(program)
}

/// A call's number and arguments, as a program of this machine's own kind would have given them.
pub(super) fn as_native(call: &libc::seccomp_data) -> (i64, [u64; 6]) {
    let number = call.nr.into();
    if call.arch != I386 {
        return (number, call.args);
    }
    let alias = ALIASES.iter().find(|(own, _)| *own == number);
    // The kernel ignores the upper half of each argument.
    let arguments = call.args.map(|argument| argument & u64::from(u32::MAX));
    (alias.map_or(number, |(_, native)| *native), arguments)
}
