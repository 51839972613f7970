#pragma once

// Queues the kernel that turns coded experts into plain MXFP4.

#include <span>

#include "compute/gpu/context.h"

namespace deltafin::gpu {

// `first_group` is a multiple of kCodedGroupStep. The caller adds where the groups go.
Decoding DecodingOf(const Context& context, const CodedExpert& expert, size_t first_group);

// Decodes `groups` groups for each of the list, whose experts have `expert_groups`. Several must
// also have been sent to the GPU.
void Decode(const Context& context, std::span<const Decoding> list, Address sent,
            size_t expert_groups, size_t groups);

// As Backend::DecodeExperts.
void DecodeExperts(const Context& context, std::span<const CodedExpert> experts, std::byte* plain);

}  // namespace deltafin::gpu
