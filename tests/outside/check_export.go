// Checks an export, its growth and a receipt with Go's own tlog and note packages.
//
//	go run check_export.go DIR KEY OLD_CHECKPOINT RECEIPT
package main

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

const height = 8

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// folder reads tiles at their tlog-tiles paths, which leave out the height.
type folder string

func (folder) Height() int { return height }

func (folder) SaveTiles([]tlog.Tile, [][]byte) {}

func (dir folder) read(tile tlog.Tile) ([]byte, error) {
	path := strings.NewReplacer("tile/8/data/", "tile/entries/", "tile/8/", "tile/").Replace(tile.Path())
	return os.ReadFile(filepath.Join(string(dir), path))
}

func (dir folder) ReadTiles(tiles []tlog.Tile) ([][]byte, error) {
	data := make([][]byte, len(tiles))
	for i, tile := range tiles {
		data[i] = must(dir.read(tile))
	}
	return data, nil
}

func openCheckpoint(signed []byte, key note.Verifier) tlog.Tree {
	lines := strings.Split(must(note.Open(signed, note.VerifierList(key))).Text, "\n")
	if lines[0] != key.Name() {
		log.Fatalf("the origin is %q", lines[0])
	}
	return tlog.Tree{N: must(strconv.ParseInt(lines[1], 10, 64)), Hash: must(tlog.ParseHash(lines[2]))}
}

// checkEntries proves each entry of each bundle from the tiles.
func checkEntries(dir folder, tree tlog.Tree, hashes tlog.HashReader) (count int64) {
	for start := int64(0); start < tree.N; start += 1 << height {
		tile := tlog.Tile{H: height, L: -1, N: start >> height, W: 1 << height}
		if left := tree.N - start; left < int64(tile.W) {
			tile.W = int(left)
		}
		for bundle := must(dir.read(tile)); len(bundle) > 0; count++ {
			end := 2 + int(binary.BigEndian.Uint16(bundle))
			proof := must(tlog.ProveRecord(tree.N, count, hashes))
			check(tlog.CheckRecord(proof, tree.N, tree.Hash, count, tlog.RecordHash(bundle[2:end])))
			bundle = bundle[end:]
		}
	}
	return count
}

func checkProof(text string, key note.Verifier) {
	head, checkpoint, _ := bytes.Cut([]byte(text), []byte("\n\n"))
	lines := strings.Split(string(head), "\n")
	if lines[0] != "c2sp.org/tlog-proof@v1" {
		log.Fatalf("the header is %q", lines[0])
	}
	entry := must(base64.StdEncoding.DecodeString(strings.TrimPrefix(lines[1], "extra ")))
	index := must(strconv.ParseInt(strings.TrimPrefix(lines[2], "index "), 10, 64))
	var proof tlog.RecordProof
	for _, line := range lines[3:] {
		proof = append(proof, must(tlog.ParseHash(line)))
	}
	tree := openCheckpoint(checkpoint, key)
	check(tlog.CheckRecord(proof, tree.N, tree.Hash, index, tlog.RecordHash(entry)))
}

func main() {
	dir, key := folder(os.Args[1]), must(note.NewVerifier(os.Args[2]))
	tree := openCheckpoint(must(os.ReadFile(filepath.Join(os.Args[1], "checkpoint"))), key)
	hashes := tlog.TileHashReader(tree, dir)
	entries := checkEntries(dir, tree, hashes)

	old := openCheckpoint(must(os.ReadFile(os.Args[3])), key)
	check(tlog.CheckTree(must(tlog.ProveTree(tree.N, old.N, hashes)), tree.N, tree.Hash, old.N, old.Hash))

	var receipt struct{ Proofs []string }
	check(json.Unmarshal(must(os.ReadFile(os.Args[4])), &receipt))
	for _, proof := range receipt.Proofs {
		checkProof(proof, key)
	}
	fmt.Printf("%d entries, %d proofs\n", entries, len(receipt.Proofs))
}
