package family

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
)

const (
	// maxFilterValues is how many values the filters of one request can have.
	maxFilterValues = 200
	// templatePageSize is the most that the lists of launch templates and of their versions accept.
	templatePageSize int32 = 200
)

// references names what refers to each AMI or snapshot, by its region and ID.
type references map[[2]string][]string

func (refs references) add(r *region, id, format string, args ...any) {
	if key := [2]string{r.Name, id}; id != "" {
		refs[key] = append(refs[key], fmt.Sprintf(format, args...))
	}
}

// to returns, sorted, what refers to any part of an image.
func (refs references) to(set replicaSet) (names []string) {
	for _, p := range set {
		names = slices.Concat(names, refs[[2]string{p.Name, p.imageID()}], refs[[2]string{p.Name, p.snapshotID()}])
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// findPromoted finds the parameters that point at AMIs in the replicas' regions.
func findPromoted(ctx context.Context, replicas []replica) (references, error) {
	refs := references{}
	for _, here := range byRegion(replicas) {
		r := here[0].region
		names, err := r.imageParameters(ctx)
		if err != nil {
			return nil, err
		}
		// The list may not have a new parameter yet.
		for _, p := range here {
			names = append(names, defaultParameter(p.family()))
		}
		for _, name := range without(names, nil) {
			p, err := r.parameter(ctx, name)
			if err != nil {
				return nil, err
			}
			refs.add(r, value(value(p).Value), "the parameter %s in %s", name, r.Name)
		}
	}
	return refs, nil
}

// findUsers finds the instances, launch templates and protections that need the replicas.
func findUsers(ctx context.Context, replicas []replica) (references, error) {
	refs := references{}
	for _, here := range byRegion(replicas) {
		r := here[0].region
		var ids []string
		for _, p := range here {
			if p.image != nil {
				ids = append(ids, p.imageID())
			}
			if isProtected(p.image) {
				refs.add(r, p.imageID(), "deregistration protection in %s", r.Name)
			}
		}
		if err := r.findInstanceUses(ctx, ids, refs); err != nil {
			return nil, err
		}
		if err := r.findTemplateUses(ctx, refs); err != nil {
			return nil, err
		}
	}
	return refs, nil
}

// isProtected counts every value but "disabled", since a cooldown after the protection's end also prevents deregistration.
func isProtected(image *types.Image) bool {
	return cmp.Or(value(value(image).DeregistrationProtection), "disabled") != "disabled"
}

func (r *region) findInstanceUses(ctx context.Context, imageIDs []string, refs references) error {
	for ids := range slices.Chunk(imageIDs, maxFilterValues) {
		// The account may hide the instances that a service such as EKS manages.
		in := &ec2.DescribeInstancesInput{Filters: client.Filter("image-id", ids...), IncludeManagedResources: new(true)}
		instances, err := r.Instances(ctx, in)
		if err != nil {
			return err
		}
		for _, i := range instances {
			if !client.IsTerminated(&i) {
				refs.add(r, value(i.ImageId), "the instance %s in %s", client.InstanceID(&i), r.Name)
			}
		}
	}
	return nil
}

// findTemplateUses reads every version, since an Auto Scaling group or a node group may be pinned to any.
func (r *region) findTemplateUses(ctx context.Context, refs references) error {
	versions, err := r.templateVersions(ctx)
	if err != nil {
		return err
	}
	resolved := map[string]string{}
	for _, v := range versions {
		data := value(v.LaunchTemplateData)
		id := value(data.ImageId)
		// The parameters under /aws/ are AWS's own.
		if name, ok := strings.CutPrefix(id, parameterAlias); ok && !strings.HasPrefix(name, "/aws/") {
			if _, known := resolved[name]; !known {
				p, err := r.parameter(ctx, name)
				if err != nil {
					return err
				}
				resolved[name] = value(value(p).Value)
			}
			id = resolved[name]
		}
		ids := []string{id}
		for _, m := range data.BlockDeviceMappings {
			ids = append(ids, value(value(m.Ebs).SnapshotId))
		}
		for _, id := range ids {
			refs.add(r, id, "version %d of the launch template %s in %s", value(v.VersionNumber), value(v.LaunchTemplateName), r.Name)
		}
	}
	return nil
}

func (r *region) templateVersions(ctx context.Context) (all []types.LaunchTemplateVersion, err error) {
	templates, err := client.AllPages(func(token *string) ([]types.LaunchTemplate, *string, error) {
		out, err := client.Call(ctx, r.Region, &client.Request{Action: "look for launch templates"}, r.EC2.DescribeLaunchTemplates,
			&ec2.DescribeLaunchTemplatesInput{IncludeManagedResources: new(true), MaxResults: new(templatePageSize), NextToken: token})
		return value(out).LaunchTemplates, value(out).NextToken, err
	})
	if err != nil {
		return nil, err
	}
	for _, template := range templates {
		q := &client.Request{Action: "read the launch template " + value(template.LaunchTemplateName)}
		versions, err := client.AllPages(func(token *string) ([]types.LaunchTemplateVersion, *string, error) {
			out, err := client.Call(ctx, r.Region, q, r.EC2.DescribeLaunchTemplateVersions, &ec2.DescribeLaunchTemplateVersionsInput{
				LaunchTemplateId: template.LaunchTemplateId, IncludeManagedResources: new(true), MaxResults: new(templatePageSize), NextToken: token,
			})
			return value(out).LaunchTemplateVersions, value(out).NextToken, err
		})
		// Karpenter creates and deletes templates all the time.
		if client.Ignore(err, "InvalidLaunchTemplateId.NotFound") != nil {
			return nil, err
		}
		all = append(all, versions...)
	}
	return all, nil
}

// findShares finds who else may launch the replicas. An AMI that is not available has no launch permissions.
func findShares(ctx context.Context, replicas []replica) (references, error) {
	refs := references{}
	for _, p := range replicas {
		if !p.isAvailable() {
			continue
		}
		q := &client.Request{Action: "read the launch permissions of " + p.imageID()}
		out, err := client.Call(ctx, p.Region, q, p.EC2.DescribeImageAttribute,
			&ec2.DescribeImageAttributeInput{ImageId: p.image.ImageId, Attribute: types.ImageAttributeNameLaunchPermission})
		// An AMI is listed for a while after it has been deregistered.
		if client.IsMarked(p.tags()) {
			err = client.Ignore(err, client.ImageNotFound, client.ImageUnavailable)
		}
		if err != nil {
			return nil, err
		}
		for _, to := range value(out).LaunchPermissions {
			refs.add(p.region, p.imageID(), "%s", cmp.Or(value(to.UserId), value(to.OrganizationArn), value(to.OrganizationalUnitArn), "everyone"))
		}
	}
	return refs, nil
}
