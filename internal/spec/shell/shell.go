// Package shell forwards to package userdata.
package shell

import "github.com/nodebake/nodebake/internal/spec/userdata"

// AfterWrite is userdata.ScriptAfterWrite.
func AfterWrite(script, file string) (rest string, found bool) {
	return userdata.ScriptAfterWrite(script, file)
}
