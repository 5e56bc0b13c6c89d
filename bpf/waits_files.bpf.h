/* Names files and mounts from the kernel's caches alone, and keeps each mount's totals. */
#pragma once

#include "bpf/waits_scene.bpf.h"

#define MAX_PATH_STEPS 32
#define NAME_SIZE (PATH_TEXT_SIZE / 2)

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_MOUNTS);
	__type(key, __u64);
	__type(value, struct mount_facts);
} mounts SEC(".maps");

bool too_many_mounts;

static __always_inline struct place place_at(const struct path *path)
{
	return (struct place){ (__u64)BPF_CORE_READ(path, mnt),
			       (__u64)BPF_CORE_READ(path, dentry) };
}

static __always_inline struct place root_of(__u64 task)
{
	struct fs_struct *fs = READ_AS(task_struct___waiting, task, fs);

	return place_at(&fs->root);
}

static __always_inline bool is_sound(struct place place)
{
	struct super_block *filesystem = READ_AS(vfsmount, place.mount, mnt_sb);

	return filesystem && filesystem == READ_AS(dentry, place.dentry, d_sb);
}

static __always_inline __u32 place_type(struct place place)
{
	return READ_AS(dentry, place.dentry, d_inode, i_mode) & S_IFMT;
}

/* What is mapped from overlayfs is a file of one layer, on a mount that is in no tree. */
static __always_inline struct place place_of_mapped_file(struct file *file)
{
	struct place place = place_at(&file->f_path);
	struct mount *mount = CONTAINER(mount, mnt, place.mount);

	if (!bpf_core_field_exists(struct backing_file, user_path) ||
	    BPF_CORE_READ(mount, mnt_parent) != mount)
		return place;

	struct place seen = place_at(&AS(backing_file, file)->user_path);

	return may_be_object(seen.mount, place.mount) && may_be_object(seen.dentry, place.mount) &&
			       is_sound(seen)
		       ? seen
		       : place;
}

/* A wait for a FIFO, a terminal or /proc/kmsg says nothing about storage. */
__noinline int is_storage(__u64 mount, __u64 dentry)
{
	struct super_block *filesystem = READ_AS(vfsmount, mount, mnt_sb);
	__u32 type = place_type((struct place){ mount, dentry });

	return (!type || is_stored_type(type)) && stores_files(filesystem);
}

/* Moves scene->walk one step towards scene->walk_end. False when it can go no further. */
__noinline int walk_one_step(struct scene *scene, struct path_text *path)
{
	if (!scene || !path)
		return false;

	struct dentry *dentry = AS(dentry, scene->walk.dentry);
	struct mount *mount = CONTAINER(mount, mnt, scene->walk.mount);
	struct mount *outer = BPF_CORE_READ(mount, mnt_parent);
	bool at_root = dentry == BPF_CORE_READ(mount, mnt.mnt_root);
	__u64 size = path->size;

	if ((scene->walk.dentry == scene->walk_end.dentry &&
	     scene->walk.mount == scene->walk_end.mount) ||
	    (at_root && outer == mount)) {
		path->form = PATH_PARTS;
		return false;
	}
	if (at_root) {
		scene->walk = (struct place){ (__u64)&outer->mnt,
					      (__u64)BPF_CORE_READ(mount, mnt_mountpoint) };
		return true;
	}
	if (size >= PATH_TEXT_SIZE - NAME_SIZE)
		return false;

	long length = bpf_probe_read_kernel_str(path->text + size, NAME_SIZE,
						BPF_CORE_READ(dentry, d_name.name));

	path->size += length > 0 ? length : 0;
	scene->walk.dentry = (__u64)BPF_CORE_READ(dentry, d_parent);
	return length > 0 && scene->walk.dentry != (__u64)dentry;
}

__noinline int walk_path(struct scene *scene, struct path_text *path)
{
	if (!path)
		return 0;
	path->size = 0;
	path->form = PATH_LAST_PARTS;
	for (int step = 0; step < MAX_PATH_STEPS && walk_one_step(scene, path); step++)
		;
	return 0;
}

static __always_inline struct place root_of_mount(__u64 mount)
{
	return (struct place){ mount, (__u64)READ_AS(vfsmount, mount, mnt_root) };
}

static __always_inline void add_mount(struct scene *scene, __u64 id, struct mount *mount)
{
	struct super_block *filesystem = BPF_CORE_READ(mount, mnt.mnt_sb);
	struct mount_facts *facts = &scene->new_mount;

	/* A read that fails leaves zeroes, so that no text of an earlier mount stays. */
	bpf_probe_read_kernel(facts, sizeof(*facts), NULL);
	bpf_probe_read_kernel_str(facts->type, sizeof(facts->type),
				  BPF_CORE_READ(filesystem, s_type, name));
	bpf_probe_read_kernel_str(facts->subtype, sizeof(facts->subtype),
				  BPF_CORE_READ(filesystem, s_subtype));
	bpf_probe_read_kernel_str(facts->source, sizeof(facts->source),
				  BPF_CORE_READ(mount, mnt_devname));
	scene->walk = root_of_mount(scene->found.place.mount);
	scene->walk_end = root_of(scene->task);
	walk_path(scene, &facts->point);
	/* Older verifiers refuse a global function's argument as a map's new value. */
	scene = scene_of(scene->ongoing ? SCENE_OF_ITERATOR : SCENE_OF_SWITCH);
	if (scene)
		bpf_map_update_elem(&mounts, &id, &scene->new_mount, BPF_NOEXIST);
}

/* Leaves the id of the mount that was found in the record. */
__noinline int identify_mount(struct scene *scene)
{
	if (!scene)
		return 0;
	scene->record.file.mount =
		scene->found.subject == SUBJECT_SWAP ? MOUNT_SWAP : MOUNT_UNKNOWN;
	if (!scene->found.place.mount)
		return 0;

	struct mount *mount = CONTAINER(mount, mnt, scene->found.place.mount);
	/* One address could be used again by a later mount, and would show the kernel's layout. */
	__u64 id = (__u64)mount * 0x9e3779b97f4a7c15 ^
		   (__u64)BPF_CORE_READ(mount, mnt.mnt_sb) * 0xc2b2ae3d27d4eb4f ^
		   (__u64)BPF_CORE_READ(mount, mnt_mountpoint) * 0x165667b19e3779f9;

	if (!bpf_map_lookup_elem(&mounts, &id))
		add_mount(scene, id, mount);
	if (bpf_map_lookup_elem(&mounts, &id))
		scene->record.file.mount = id;
	else
		too_many_mounts = true;
	return 0;
}

__noinline int name_file(struct scene *scene)
{
	if (!scene)
		return 0;

	struct path_text *path = &scene->record.file.file;

	__builtin_memset(path, 0, offsetof(struct path_text, text));
	if (scene->found.given_name) {
		long length = bpf_probe_read_kernel_str(path->text, sizeof(path->text),
							(void *)scene->found.given_name);

		path->size = length > 0 ? length : 0;
		path->form = PATH_AS_GIVEN;
	} else if (scene->found.place.dentry) {
		scene->walk = scene->found.place;
		scene->walk_end = root_of_mount(scene->walk.mount);
		walk_path(scene, path);
	}
	return 0;
}

static __always_inline void add_to_mount(__u64 id, __u32 group, __u64 operations, __u64 asleep_ns)
{
	struct mount_facts *facts = bpf_map_lookup_elem(&mounts, &id);

	barrier_var(group);
	if (!facts || group >= GROUP_COUNT)
		return;
	__sync_fetch_and_add(&facts->totals.operations[group], operations);
	__sync_fetch_and_add(&facts->totals.asleep_ns[group], asleep_ns);
}
