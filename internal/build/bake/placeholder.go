package bake

// PlaceholderPackage is an empty package that the builder makes up. It is in dpkg's database, and in no lock.
const PlaceholderPackage = "nodebake-placeholder"
