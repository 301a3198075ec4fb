// SPDX-License-Identifier: MIT
/*
 * H.264 through NVDEC. The stream is made here, of raw (I_PCM) macroblocks, so
 * that each decoded sample has one right value.
 */
#include "tests/gpu/apis/libcuda.h"

#define COLUMNS 16
#define ROWS 12
#define WIDTH (16 * COLUMNS)
#define HEIGHT (16 * ROWS)
#define FRAMES 8
#define SURFACES 4

#define BASELINE_PROFILE 66
#define I_SLICE 7
#define I_PCM 25

enum unit {
	IDR_SLICE = 0x65,
	SEQUENCE_PARAMETERS = 0x67,
	PICTURE_PARAMETERS = 0x68,
};

static uint8_t stream[FRAMES * WIDTH * HEIGHT * 2];
static size_t stream_bits;

static CudaFunctions *cuda;
static CuvidFunctions *cuvid;
static CUvideodecoder decoder;
static unsigned int shown;

/* Never 0, so that no sample needs an escape. Planes 1 and 2 are the chroma. */
static uint8_t sample(unsigned int frame, unsigned int plane, unsigned int x,
		      unsigned int y)
{
	return 16 + (x * 7 + y * 13 + frame * 29 + plane * 71) % 220;
}

static void put(uint32_t value, unsigned int bits)
{
	for (; bits--; stream_bits++)
		stream[stream_bits / 8] |= (value >> bits & 1)
					   << (7 - stream_bits % 8);
}

static void put_golomb(uint32_t value)
{
	put(value + 1, 2 * (31 - __builtin_clz(value + 1)) + 1);
}

static void align(void)
{
	put(0, -stream_bits % 8);
}

static void begin_unit(enum unit unit)
{
	put(1, 32);
	put(unit, 8);
}

static void end_unit(void)
{
	put(1, 1);
	align();
}

static void put_parameters(void)
{
	begin_unit(SEQUENCE_PARAMETERS);
	put(BASELINE_PROFILE << 16 | 30, 24); /* no constraints; level 3 */
	put_golomb(0); /* its id */
	put_golomb(0); /* frame numbers have 4 bits */
	put_golomb(2); /* pictures are shown as they come */
	put_golomb(1); /* reference frames */
	put(0, 1); /* no gaps */
	put_golomb(COLUMNS - 1);
	put_golomb(ROWS - 1);
	put(0xc, 4); /* only frames, 8x8 inference; no cropping, no VUI */
	end_unit();

	begin_unit(PICTURE_PARAMETERS);
	put(0xce38, 16); /* each field is 0, and each flag is off */
	end_unit();
}

static void put_block(unsigned int frame, unsigned int plane,
		      unsigned int block)
{
	const unsigned int side = plane ? 8 : 16;

	for (unsigned int i = 0; i < side * side; i++)
		put(sample(frame, plane, block % COLUMNS * side + i % side,
			   block / COLUMNS * side + i / side),
		    8);
}

static void put_frame(unsigned int frame)
{
	begin_unit(IDR_SLICE);
	put_golomb(0); /* the first macroblock */
	put_golomb(I_SLICE);
	put_golomb(0); /* the picture parameters */
	put(0, 4); /* the frame number */
	put_golomb(frame);
	put(0, 2); /* no marking of references */
	put_golomb(0); /* no change of the quantiser */
	for (unsigned int block = 0; block < COLUMNS * ROWS; block++) {
		put_golomb(I_PCM);
		align();
		for (unsigned int plane = 0; plane < 3; plane++)
			put_block(frame, plane, block);
	}
	end_unit();
}

static int begin_sequence(void *context, CUVIDEOFORMAT *format)
{
	CUVIDDECODECREATEINFO wanted = {
		.ulWidth = format->coded_width,
		.ulHeight = format->coded_height,
		.ulNumDecodeSurfaces = SURFACES,
		.CodecType = format->codec,
		.ChromaFormat = format->chroma_format,
		.ulCreationFlags = cudaVideoCreate_PreferCUVID,
		.OutputFormat = cudaVideoSurfaceFormat_NV12,
		.ulTargetWidth = format->coded_width,
		.ulTargetHeight = format->coded_height,
		.ulNumOutputSurfaces = 1,
	};

	(void)context;
	CUDA(cuvid->cuvidCreateDecoder(&decoder, &wanted));
	return SURFACES;
}

static int decode(void *context, CUVIDPICPARAMS *picture)
{
	(void)context;
	CUDA(cuvid->cuvidDecodePicture(decoder, picture));
	return 1;
}

/* The rows of chroma follow those of luma, with their two planes interleaved. */
static void expect_row(const uint8_t *row, unsigned int y)
{
	for (unsigned int x = 0; x < WIDTH; x++) {
		uint8_t right = y < HEIGHT ? sample(shown, 0, x, y) :
					     sample(shown, 1 + x % 2, x / 2,
						    y - HEIGHT);

		EXPECT(row[x] == right, "frame %u has %u at %u, %u, and not %u",
		       shown, row[x], x, y, right);
	}
}

static int show(void *context, CUVIDPARSERDISPINFO *picture)
{
	CUVIDPROCPARAMS how = { .progressive_frame = 1 };
	const size_t rows = HEIGHT * 3 / 2;
	unsigned long long address;
	unsigned int pitch;
	uint8_t *copy;

	(void)context;
	CUDA(cuvid->cuvidMapVideoFrame(decoder, picture->picture_index,
				       &address, &pitch, &how));
	copy = malloc(rows * pitch);
	CUDA(cuda->cuMemcpyDtoH(copy, address, rows * pitch));
	CUDA(cuvid->cuvidUnmapVideoFrame(decoder, address));
	for (size_t y = 0; y < rows; y++)
		expect_row(copy + y * pitch, y);
	free(copy);
	shown++;
	return 1;
}

static void h264(void)
{
	CUVIDPARSERPARAMS callbacks = {
		.CodecType = cudaVideoCodec_H264,
		.ulMaxNumDecodeSurfaces = SURFACES,
		.pfnSequenceCallback = begin_sequence,
		.pfnDecodePicture = decode,
		.pfnDisplayPicture = show,
	};
	CUVIDSOURCEDATAPACKET packet = { .flags = CUVID_PKT_ENDOFSTREAM,
					 .payload = stream };
	CUvideoparser parser;

	put_parameters();
	for (unsigned int frame = 0; frame < FRAMES; frame++)
		put_frame(frame);
	packet.payload_size = stream_bits / 8;

	cuda = start_cuda();
	EXPECT(!cuvid_load_functions(&cuvid, NULL), "cannot load libnvcuvid");
	CUDA(cuvid->cuvidCreateVideoParser(&parser, &callbacks));
	CUDA(cuvid->cuvidParseVideoData(parser, &packet));
	EXPECT(shown == FRAMES, "%u of %u frames were shown", shown, FRAMES);
	CUDA(cuvid->cuvidDestroyDecoder(decoder));
}

MAIN(CASE(h264))
