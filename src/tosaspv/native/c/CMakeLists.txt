# Builds the library NAME_model, for an application to link after add_subdirectory, and, when this is
# the top folder, the program `run`.
cmake_minimum_required(VERSION 3.16)
include("${CMAKE_CURRENT_LIST_DIR}/model.cmake")
project(${TOSASPV_NAME} C)

find_package(Vulkan REQUIRED)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Several models in one program share the first one's runtime.
if(NOT TARGET tosaspv)
  # They are listed, since the folder may also have files from an earlier release.
  set(TOSASPV_SOURCES
    archive choosing compact_code compute compute_support context features float_controls graph
    graph_support loading memory pipelines recording session verifying weights)
  list(TRANSFORM TOSASPV_SOURCES REPLACE "(.+)" "runtime/\\1.c")
  add_library(tosaspv STATIC ${TOSASPV_SOURCES})
  target_include_directories(tosaspv PUBLIC include ${Vulkan_INCLUDE_DIRS})
  target_compile_features(tosaspv PUBLIC c_std_99)
  set_target_properties(tosaspv PROPERTIES POSITION_INDEPENDENT_CODE ON)
endif()

add_library(${TOSASPV_NAME}_model STATIC ${TOSASPV_NAME}_model.c)
target_include_directories(${TOSASPV_NAME}_model PUBLIC .)
target_link_libraries(${TOSASPV_NAME}_model PUBLIC tosaspv)
set_target_properties(${TOSASPV_NAME}_model PROPERTIES POSITION_INDEPENDENT_CODE ON)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  add_executable(run program/run.c program/host.c program/npy.c)
  target_link_libraries(run PRIVATE ${TOSASPV_NAME}_model Vulkan::Vulkan)
  add_custom_command(TARGET run POST_BUILD VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E copy_if_different
      "${PROJECT_SOURCE_DIR}/${TOSASPV_NAME}.weights" "$<TARGET_FILE_DIR:run>")
endif()
