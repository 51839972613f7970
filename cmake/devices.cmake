# devices.txt, with which scripts/build ends: the devices that the program is built for, and why it
# lacks the others.

function(deltafin_report_built gpus)
  set_property(GLOBAL APPEND_STRING PROPERTY deltafin_built ", and ${gpus}")
endfunction()

function(deltafin_report_left_out api reason)
  set_property(GLOBAL APPEND_STRING PROPERTY deltafin_left_out " ${api} is left out, because ${reason}")
endfunction()

# Call it once every back end has reported.
function(deltafin_write_devices)
  get_property(built GLOBAL PROPERTY deltafin_built)
  get_property(left_out GLOBAL PROPERTY deltafin_left_out)
  if(NOT built)
    set(built " only")
  endif()
  message(STATUS "Building for the CPU${built}.${left_out}")
  file(WRITE ${PROJECT_BINARY_DIR}/devices.txt "the CPU${built}.${left_out}\n")
endfunction()
