/* The kernel's types that lead from a descriptor or a mapping to a file and its mount. */
#pragma once

#include "vmlinux/kernel.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFLNK 0120000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFDIR 0040000

#define SB_NOUSER (1UL << 31) /* pipes, sockets, eventfds and the like: it cannot be mounted */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct file_system_type {
	const char *name;
};

struct super_block {
	struct file_system_type *s_type;
	unsigned long s_flags, s_magic;
	const char *s_subtype;
};

struct inode {
	unsigned short i_mode;
	unsigned long i_ino;
	long long i_size;
};

struct dentry {
	struct dentry *d_parent;
	struct {
		const unsigned char *name;
	} d_name;
	struct inode *d_inode;
	struct super_block *d_sb;
	struct {
		int count;
	} d_lockref;
};

struct vfsmount {
	struct dentry *mnt_root;
	struct super_block *mnt_sb;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
	const char *mnt_devname;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct file_operations {
	void *flush;
};

struct file {
	const struct file_operations *f_op;
	struct path f_path;
	struct inode *f_inode;
	void *private_data;
};

struct file___counted {
	struct {
		long counter;
	} f_count;
};

/* From Linux 6.13. The count is one less, and negative once the file is released. */
struct file___referenced {
	struct {
		struct {
			long counter;
		} refcnt;
	} f_ref;
};

struct backing_file {
	struct path user_path;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
	unsigned long *open_fds;
};

struct files_struct {
	struct fdtable *fdt;
};

struct fs_struct {
	struct path root;
};

struct filename {
	const char *name;
};

struct nameidata {
	struct path path;
	struct filename *name;
};

struct vm_area_struct {
	unsigned long vm_start, vm_end, vm_pgoff;
	struct mm_struct *vm_mm;
	struct file *vm_file;
};

struct vm_fault {
	struct vm_area_struct *vma;
	unsigned long pgoff, address;
	enum fault_flag {
		FAULT_FLAG_USER = 0x40
	} flags;
	struct {
		unsigned long pte;
	} orig_pte;
};

#pragma clang attribute pop
