package engine

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"os"

	"github.com/moby/moby/client"
)

// What stepshim leaves on an engine is named after the content of its program.
const (
	helperRepository = "stepshim-helper"
	volumePrefix     = "stepshim-"
)

// RemoveOurs is the command that removes those images and volumes. They are made again when they are needed.
const RemoveOurs = "docker images -q " + helperRepository + " | xargs -r docker rmi; docker volume ls -q -f label=" + helperLabel + " | xargs -r docker volume rm"

func digestOf(program string) (string, error) {
	file, err := os.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%.6x", hash.Sum(nil)), err
}

func imageOf(program string) (string, error) {
	digest, err := digestOf(program)
	return helperRepository + ":" + digest, err
}

// InspectImage describes an image.
func (e Engine) InspectImage(name string) (client.ImageInspectResult, error) {
	return Ask(e, func(ctx context.Context) (client.ImageInspectResult, error) { return e.ImageInspect(ctx, name) })
}

// importProgram makes an image that holds nothing but the program.
func (e Engine) importProgram(program, image string) error {
	archive, writer := io.Pipe()
	defer archive.Close()
	go func() { writer.CloseWithError(pack(program, writer)) }()
	_, err := Ask(e, func(ctx context.Context) (int64, error) {
		progress, err := e.ImageImport(ctx, client.ImageImportSource{Source: archive, SourceName: "-"}, image, client.ImageImportOptions{})
		if err != nil {
			return 0, err
		}
		defer progress.Close()
		return io.Copy(io.Discard, progress)
	})
	return err
}

func pack(program string, out io.Writer) error {
	file, err := os.Open(program)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	archive := tar.NewWriter(out)
	if err = archive.WriteHeader(&tar.Header{Name: HelperProgram[1:], Mode: 0o755, Size: info.Size()}); err == nil {
		_, err = io.Copy(archive, file)
	}
	return cmp.Or(err, archive.Close())
}

// VolumeFor returns the name of the volume that is to hold program, and creates it if need be.
func (e Engine) VolumeFor(program string) (string, error) {
	digest, err := digestOf(program)
	if err != nil {
		return "", err
	}
	options := client.VolumeCreateOptions{Name: volumePrefix + digest, Labels: map[string]string{helperLabel: rand.Text()}}
	_, err = Ask(e, func(ctx context.Context) (client.VolumeCreateResult, error) { return e.VolumeCreate(ctx, options) })
	return options.Name, err
}

// VolumeStamp returns a volume's name, a space, and what tells it from an earlier one of that name.
// It returns "" if there is no such volume.
func (e Engine) VolumeStamp(name string) string {
	found, err := About(e, e.VolumeInspect, name, client.VolumeInspectOptions{})
	if err != nil {
		return ""
	}
	return name + " " + cmp.Or(found.Volume.Labels[helperLabel], found.Volume.CreatedAt)
}
