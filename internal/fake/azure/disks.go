package azure

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

const footerSize = 512

type disk struct {
	armcompute.DiskProperties
	// blob holds the pages of a disk that is uploaded.
	blob   string
	expiry time.Time
}

func (d *disk) is(state armcompute.DiskState) bool { return value(d.DiskState) == state }

func (c *Cloud) putDisk(call *call) (*resource, func(), *apiError) {
	d := &disk{}
	e, apiErr := decode(call, &d.DiskProperties)
	if apiErr != nil {
		return nil, nil, apiErr
	}
	creation := value(d.CreationData)
	if call.existing != nil {
		old := call.existing.body.(*disk)
		if value(old.CreationData.CreateOption) != value(creation.CreateOption) {
			return nil, nil, newError(http.StatusConflict, "PropertyChangeNotAllowed", "Changing property 'creationData.createOption' is not allowed.")
		}
		call.existing.Tags = e.Tags
		return call.existing, nil, nil
	}
	switch size := value(creation.UploadSizeBytes); value(creation.CreateOption) {
	case armcompute.DiskCreateOptionUpload:
		if size < 20<<20+footerSize || size > 32<<40+footerSize || size%(1<<20) != footerSize || d.DiskSizeGB != nil {
			return nil, nil, invalid("The upload size in bytes %d - 512 bytes for the VHD footer must be a multiple of MiB, from 20 MiB to 32 TiB.", size)
		}
		d.DiskState, d.DiskSizeGB = new(armcompute.DiskStateReadyToUpload), new(int32((size-footerSize+1<<30-1)>>30))
		d.blob = fmt.Sprintf("md-impexp-%d/abcd", len(c.operations))
		c.storage.create(d.blob, size)
	case armcompute.DiskCreateOptionEmpty:
		if gib := value(d.DiskSizeGB); gib < 1 || gib > 32767 {
			return nil, nil, invalid("The value '%d' of parameter 'diskSizeGB' is out of range.", gib)
		}
		d.DiskState = new(armcompute.DiskStateUnattached)
	default:
		return nil, nil, invalid("The value of parameter creationData.createOption is invalid.")
	}
	d.TimeCreated = new(time.Now())
	return &resource{envelope: e, body: d}, nil, nil
}

func (c *Cloud) grant(call *call, r *resource) *apiError {
	d := r.body.(*disk)
	var request armcompute.GrantAccessData
	if json.Unmarshal(call.body, &request) != nil || value(request.Access) != armcompute.AccessLevelWrite ||
		value(request.DurationInSeconds) < 1 || *request.DurationInSeconds > 5184000 {
		return invalid("The value of parameter access or durationInSeconds is invalid.")
	}
	if !d.is(armcompute.DiskStateReadyToUpload) && !d.is(armcompute.DiskStateActiveUpload) {
		return newError(http.StatusConflict, "OperationNotAllowed", "Write access is only allowed on a disk that is ready for upload.")
	}
	d.expiry = time.Now().Add(time.Duration(*request.DurationInSeconds) * time.Second)
	c.start(call, r, func(o *operation) *apiError {
		d.DiskState = new(armcompute.DiskStateActiveUpload)
		o.output = armcompute.AccessURI{AccessSAS: new(c.storage.grant(d.blob, d.expiry))}
		return nil
	})
	call.w.WriteHeader(http.StatusAccepted)
	return nil
}

// revoke ends an upload, and fails, leaving the access as it is, if the blob is no VHD.
func (c *Cloud) revoke(call *call, r *resource) *apiError {
	d := r.body.(*disk)
	c.start(call, r, func(*operation) *apiError {
		if !d.is(armcompute.DiskStateActiveUpload) {
			return nil
		}
		if apiErr := c.checkVHD(d.blob); apiErr != nil {
			return apiErr
		}
		c.storage.revoke(d.blob)
		d.DiskState = new(armcompute.DiskStateUnattached)
		return nil
	})
	call.w.WriteHeader(http.StatusAccepted)
	return nil
}

func (d *disk) mayDelete(r *resource) *apiError {
	if r.ManagedBy != "" {
		return newError(http.StatusConflict, "OperationNotAllowed", "Disk %s is attached to VM %s.", r.Name, r.ManagedBy)
	}
	if d.is(armcompute.DiskStateActiveUpload) && time.Now().Before(d.expiry) {
		return newError(http.StatusConflict, "OperationNotAllowed",
			"There is an active shared access signature outstanding for disk %s. Call EndGetAccess before attaching or deleting the disk.", r.Name)
	}
	return nil
}

// checkVHD reads a blob's footer as the "Virtual Hard Disk Image Format Specification" lays it out.
func (c *Cloud) checkVHD(blob string) *apiError {
	size := c.storage.size(blob)
	if size < footerSize {
		return invalid("The source blob %s was not found.", blob)
	}
	raw := c.storage.read(blob, size-footerSize, footerSize)
	var footer struct {
		Cookie         [8]byte
		_              [40]byte
		CurrentSize    int64
		_              [4]byte
		Type, Checksum uint32
	}
	_, err := binary.Decode(raw, binary.BigEndian, &footer)
	c.must(err)
	var sum uint32
	for i, b := range raw {
		if i < 64 || i >= 68 {
			sum += uint32(b)
		}
	}
	switch {
	case string(footer.Cookie[:]) != "conectix":
		return newError(http.StatusBadRequest, "InvalidVhd",
			"The specified cookie value in VHD footer indicates that disk 'abcd' is not a supported VHD. Disk is expected to have cookie value 'conectix'.")
	case footer.Type != 2 || footer.Checksum != ^sum || footer.CurrentSize != size-footerSize || footer.CurrentSize%(1<<20) != 0:
		return newError(http.StatusBadRequest, "InvalidVhd",
			"The VHD is not of the fixed type, has a wrong checksum, or has an unsupported virtual size of %d bytes.", footer.CurrentSize)
	}
	return nil
}
