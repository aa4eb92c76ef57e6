package manifests

// Cards is the former name of NICs.
func (i Interface) Cards() []string { return i.NICs() }
