#pragma once

#include "serve/api/call.hpp"

// S3's operations. Each gets a call that has been authorised, and responds to it or throws a Fault.

namespace headrace::serve::api {

// buckets.cpp
void list_buckets(Call& call);
void create_bucket(Call& call);
void head_bucket(Call& call);
void get_bucket_location(Call& call);
void delete_bucket(Call& call);

// lists.cpp
void list_objects(Call& call);
void list_objects_v2(Call& call);
void list_multipart_uploads(Call& call);

// get.cpp
void get_object(Call& call);  ///< And HEAD.
void get_object_tagging(Call& call);

// put.cpp
void put_object(Call& call);

// delete.cpp
void delete_object(Call& call);
void delete_objects(Call& call);

// copy.cpp
void copy_object(Call& call);
void upload_part_copy(Call& call);

// multipart.cpp
void create_multipart_upload(Call& call);
void upload_part(Call& call);
void list_parts(Call& call);
void abort_multipart_upload(Call& call);

// complete.cpp
void complete_multipart_upload(Call& call);

}  // namespace headrace::serve::api
