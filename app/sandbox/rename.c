/* Landlock's first version refuses to move anything to another folder, with EXDEV. Compilers' caches do just that,
   so there these functions replace the C library's, and copy instead. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int renameat(int from_folder, const char *from, int to_folder, const char *to);

static int copy_bytes(int source, int target) {
  char block[1 << 14];
  ssize_t count;
  while ((count = read(source, block, sizeof block)) > 0)
    for (ssize_t done = 0, written; done < count; done += written)
      if ((written = write(target, block + done, count - done)) < 0) return -1;
  return count;
}

static int move_entries(int source, int target) {
  DIR *listing = fdopendir(dup(source));
  if (!listing) return -1;
  int failed = 0;
  for (struct dirent *entry; !failed && (entry = readdir(listing));)
    if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, ".."))
      failed = renameat(source, entry->d_name, target, entry->d_name);
  closedir(listing);
  return failed;
}

static int move_by_copy(int from_folder, const char *from, int to_folder, const char *to) {
  struct stat about;
  if (fstatat(from_folder, from, &about, AT_SYMLINK_NOFOLLOW)) return -1;
  const int is_folder = S_ISDIR(about.st_mode), kind = is_folder ? AT_REMOVEDIR : 0;
  if (unlinkat(to_folder, to, kind) && errno != ENOENT) return -1;
  if (is_folder && mkdirat(to_folder, to, about.st_mode)) return -1;
  const int source = openat(from_folder, from, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
  if (source < 0) return -1;
  const int target = openat(to_folder, to, O_CLOEXEC | (is_folder ? O_RDONLY : O_WRONLY | O_CREAT), about.st_mode);
  const int failed = target < 0 || (is_folder ? move_entries : copy_bytes)(source, target);
  const int cause = errno;
  close(source);
  if (target >= 0) close(target);
  if (!failed) return unlinkat(from_folder, from, kind);
  unlinkat(to_folder, to, kind);
  errno = cause;
  return -1;
}

int renameat(int from_folder, const char *from, int to_folder, const char *to) {
  if (!syscall(SYS_renameat2, from_folder, from, to_folder, to, 0)) return 0;
  return errno == EXDEV ? move_by_copy(from_folder, from, to_folder, to) : -1;
}

int rename(const char *from, const char *to) { return renameat(AT_FDCWD, from, AT_FDCWD, to); }
