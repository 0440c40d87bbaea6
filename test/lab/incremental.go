package lab

// IncrementalBuild is a script that does what actions/checkout does under `clean: false`, and then
// what make does. It prints the sources, of src/a, src/b and src/c, that it had to build. They are
// dated back, since git reads any file that is as young as its index, whatever the index says.
const IncrementalBuild = `git() { command git -c safe.directory="$PWD" -c user.name=ci -c user.email=ci@example.com "$@"; }
if [ ! -d .git ]; then
	mkdir src build; for name in a b c; do echo right >src/$name; done; touch -d 2020-01-01 src/*
	git init -q -b main; git add src; git commit -qm sources; git checkout -q --detach
fi
git checkout -q --force HEAD
built=
for name in a b c; do
	grep -qx right src/$name
	if [ ! -e build/$name ] || [ src/$name -nt build/$name ]; then touch -r src/$name build/$name; built="$built $name"; fi
done
echo $built
`

// ChangeOnlyContent returns a script that changes a source of [IncrementalBuild], and keeps its
// inode, size and mtime. It goes on until the ctime is in another second, which is all that git compares.
func ChangeOnlyContent(name string) string {
	return `file=src/` + name + `; second=$(stat -c %Z $file)
while echo wrong >$file; touch -d 2020-01-01 $file; [ $(stat -c %Z $file) = $second ]; do sleep 0.1; done
`
}
