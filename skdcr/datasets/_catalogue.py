"""Where each public data set is published, and whom to credit for it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import quote

HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Source:
    """One file at a fixed commit of a public repository."""

    repository: str
    commit: str
    path: str
    sha256: str
    summary: str
    credit: tuple[str, ...]

    @property
    def url(self) -> str:
        return f"{HOST}/{self.repository}/{self.commit}/{quote(self.path)}"

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.path).name


_BO = 'D. Bo et al., "Structural Deep Clustering Network", WWW 2020.'
_GEUSEBROEK = (
    'J. M. Geusebroek, G. J. Burghouts and A. W. M. Smeulders, "The Amsterdam Library of Object '
    'Images", International Journal of Computer Vision 61(1), 2005.'
)
_MCCALLUM = (
    'A. McCallum, K. Nigam, J. Rennie and K. Seymore, "Automating the Construction of Internet '
    'Portals with Machine Learning", Information Retrieval 3(2), 2000.'
)
_SEN = 'P. Sen et al., "Collective Classification in Network Data", AI Magazine 29(3), 2008.'
_WANG = 'X. Wang et al., "Heterogeneous Graph Attention Network", WWW 2019.'

GRAPHS = {
    "acm": Source(
        "zhumeiqiBUPT/AM-GCN",
        "1ce29649f47a67e27b89337cc37eb67ba096308a",
        "data/acm.zip",
        "99166d12818748c33ebfe752e6f03ada78b3be3465e419141ea78d65bdccc3f4",
        "Papers as bags of words, linked when they share an author, and labelled by field.",
        (_WANG, _BO),
    ),
    "cite": Source(
        "yueliu1999/SCGC",
        "2853186699bd74100d91695098d684ae6dab7e7c",
        "dataset/citeseer.zip",
        "78d004ef05ee6dc01ffe09d5eff4f30425f3bc0a4f98632aabd89ededab0ea0d",
        "CiteSeer papers as bags of words, linked by citations, and labelled by field.",
        (
            'C. L. Giles, K. D. Bollacker and S. Lawrence, "CiteSeer: An Automatic Citation '
            'Indexing System", ACM Conference on Digital Libraries, 1998.',
            _SEN,
        ),
    ),
    "cora": Source(
        "yueliu1999/HSAN",
        "e9ad59beb3a6afbe16bbc3d8ee046038c06b0932",
        "dataset/cora.zip",
        "e52afb3f265cc34f1030d93144250a5476de48c282a2ffd0ef9d900be1b41b98",
        "Machine learning papers as bags of words, linked by citations, and labelled by topic.",
        (_MCCALLUM, _SEN),
    ),
    "coraml": Source(
        "gasteigerjo/ppnp",
        "8514e4dc2c5f1e3047ad915f6a5701c24c9d94dd",
        "ppnp/data/cora_ml.npz",
        "e3439bfd32c4a962d5c56a4f313793baee39181c208c90a3915b61183d3e1cda",
        "A second extraction of Cora's machine learning papers, with named, weighted words.",
        (
            _MCCALLUM,
            'A. Bojchevski and S. Günnemann, "Deep Gaussian Embedding of Graphs: Unsupervised '
            'Inductive Learning via Ranking", ICLR 2018.',
        ),
    ),
    "dblp": Source(
        "yueliu1999/DCRN",
        "189f6f389a3e4f13d4b855b0d1035560238ecbf8",
        "dataset/dblp.zip",
        "5aef3f949f3475f1b238d31a92103af3aa9a82f990b4adee44115527260c74d3",
        "Authors as bags of keywords, linked to their co-authors, and labelled by field.",
        (_WANG, _BO),
    ),
}

MULTIVIEW = {
    "3sources": Source(
        "ChuanbinZhang/Multi-view-datasets",
        "03ead31e6538322e4e0701c3c28a01595c1a015d",
        "3Sources.mat",
        "8a94f0e554c5782bc87561314f1bad8ca206910125734f4dbe2492956528c9ae",
        "News stories as word counts from the BBC, The Guardian and Reuters, labelled by topic.",
        (
            'D. Greene and P. Cunningham, "A Matrix Factorization Approach for Integrating '
            'Multiple Data Views", ECML PKDD 2009.',
        ),
    ),
    "aloi": Source(
        "chenzl23/DSRL",
        "757059dbc75ee949b99de14fba78c08238b4bed4",
        "_multiview datasets/ALOI.mat",
        "e4b73bfe5cc6e5dceaf72a465765087dd9dcc3a8cb713012da40ec94f714bf6b",
        "Photographs of small objects as colour and texture descriptors, labelled by object.",
        (_GEUSEBROEK,),
    ),
    "aloi_missing": Source(
        "dushide/UMCGL_TIP_2024",
        "3dd8bbd8fb777e39aa11cae875013803c3edbd71",
        "_multiview datasets/ALOI_Per0.3_nan.mat",
        "0e0df34ee4e5ebad848edc1dce0cae3129d3c7a7a8b1e450eb427d7521deb2f6",
        "The aloi set with some views of 28% of the samples replaced by rows of NaN.",
        (_GEUSEBROEK,),
    ),
    "bbcsport": Source(
        "cswanghao/gbs",
        "7447079c82efb1f5a50acc8a647c7136d840d3bb",
        "Dataset/BBCSport.mat",
        "73d5afadcc4d32f35ce85174af900a9ddb227e383ee163a192b4ee9f6c3d74fe",
        "BBC Sport articles as sparse word counts, labelled by sport.",
        (
            'D. Greene and P. Cunningham, "Practical Solutions to the Problem of Diagonal '
            'Dominance in Kernel Document Clustering", ICML 2006.',
        ),
    ),
    "digit4k": Source(
        "haonanxin/SimMTC_code",
        "c5f129c09f841a7b2f196453dfeb371e6082ffe5",
        "data/Digit4k.mat",
        "dfcdbe3c0abb6c72d651c1242996b2cbfad22f451c3009cc8ea05c615c4559ce",
        "The MNIST digits 0 to 3: the MNIST-4 set without its LDA view, which is made with labels.",
        (
            'Y. LeCun, L. Bottou, Y. Bengio and P. Haffner, "Gradient-Based Learning Applied to '
            'Document Recognition", Proceedings of the IEEE 86(11), 1998.',
        ),
    ),
    "hw": Source(
        "ChuanbinZhang/Multi-view-datasets",
        "03ead31e6538322e4e0701c3c28a01595c1a015d",
        "Handwritten.mat",
        "6092a69891afa22785bffd5a4348f52d49a764aa5d40751ec2c4dc0f6ed48a44",
        "Handwritten digits from Dutch utility maps, as profile correlations, Fourier and "
        "Karhunen-Loève coefficients, morphological features, pixel averages and Zernike moments.",
        ('R. Duin, "Multiple Features", UCI Machine Learning Repository, 1998.',),
    ),
    "two_moons": Source(
        "kunzhan/MVGL",
        "54fc42b10099f3664b1281b118ad0b16e5a116d7",
        "TM_DS.mat",
        "38ff338527cdcadda631254815a6de8e0df8d0eb91904b973f4c01a936880b1b",
        "Generated points on two interlocking half circles.",
        (
            'K. Zhan, C. Zhang, J. Guan and J. Wang, "Graph Learning for Multiview Clustering", '
            "IEEE Transactions on Cybernetics 48(10), 2018.",
        ),
    ),
    "webkb": Source(
        "cswanghao/gbs",
        "7447079c82efb1f5a50acc8a647c7136d840d3bb",
        "Dataset/WebKB.mat",
        "dda84f719e55a0010635df20c009e899f5dd1893682060762efeecb91cfeb36a",
        "University web pages, labelled by the kind of page.",
        (
            'M. Craven et al., "Learning to Extract Symbolic Knowledge from the World Wide Web", '
            "AAAI 1998.",
        ),
    ),
}
