package container

import (
	"errors"
	"strconv"
	"strings"

	"stepshim/shim/mechanisms/inode"
)

// Origin lets a process in another user namespace understand a user's IDs. The zero
// value stands for the host's namespace.
type Origin struct {
	Namespace uint64 `json:",omitzero"`
	// Outside is what the parent of that namespace calls the user.
	Outside inode.Owner `json:",omitzero"`
}

// OriginOf returns the origin of IDs that are numbered as this process sees them.
func OriginOf(user inode.Owner) Origin {
	if !Remapped() {
		return Origin{}
	}
	uid, _ := uidMap().outside(user.UID)
	gid, _ := gidMap().outside(user.GID)
	return Origin{Namespace("user"), inode.Owner{UID: uid, GID: gid}}
}

// Translate returns what this process calls the user. [CheckOwner] refuses one that has no ID here.
func (o Origin) Translate(user inode.Owner) inode.Owner {
	if o.Namespace == Namespace("user") {
		return user
	}
	if isOwnRootlessEngine := Remapped() && uidMap().inside(user.UID) == 0; o.Namespace != 0 && !isOwnRootlessEngine {
		user = o.Outside
	}
	return inode.Owner{UID: uidMap().inside(user.UID), GID: gidMap().inside(user.GID)}
}

func (m idMap) inside(id uint32) uint32 {
	for _, r := range m {
		if offset := uint64(id) - r.outside; offset < r.size {
			return uint32(r.inside + offset)
		}
	}
	return overflowID
}

// Describe words a user and its origin as numbers, for [Recognise] in another process.
func Describe(user inode.Owner) string {
	origin := OriginOf(user)
	return user.String() + ":" + origin.Outside.String() + ":" + strconv.FormatUint(origin.Namespace, 10)
}

// Recognise returns what this process calls the user that [Describe] has worded.
func Recognise(text string) (inode.Owner, error) {
	var n []uint32
	for field := range strings.SplitSeq(text, ":") {
		if number, err := strconv.ParseUint(field, 10, 32); err == nil {
			n = append(n, uint32(number))
		}
	}
	if len(n) != 5 {
		return inode.Owner{}, errors.New("want five numbers")
	}
	origin := Origin{uint64(n[4]), inode.Owner{UID: n[2], GID: n[3]}}
	return origin.Translate(inode.Owner{UID: n[0], GID: n[1]}), nil
}
